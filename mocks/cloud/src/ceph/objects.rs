//! The `rados` program.

use rustix::io::Errno;

use super::command::{Answer, Command, Failure};
use super::model::World;

impl World {
    pub(super) fn rados(&mut self, command: &Command) -> Answer {
        let (place, name, key) = (command.place(), command.get("object"), command.get("key"));
        self.require_pool(&place.pool)?;
        let path = format!("{}/{name}", place.pool);
        let missing = || Failure::new(Errno::NOENT, format!("error with {path}"));
        let object = (place, name.to_owned());
        match command.action {
            "rados setomapval" => {
                _ = self.omaps.entry(object).or_default().insert(key.into(), command.get("value").into())
            }
            "rados rmomapkey" => _ = self.omaps.get_mut(&object).ok_or_else(missing)?.remove(key),
            "rados rm" => _ = self.omaps.remove(&object).ok_or_else(missing)?,
            "rados getomapval" if command.get("file") == "-" => {
                let value = self.omaps.get(&object).ok_or_else(missing)?.get(key).cloned();
                return value.ok_or_else(|| Failure::new(Errno::NOENT, format!("No such key: {path}/{key}")));
            }
            "rados listomapvals" => {
                return Ok(self.omaps.get(&object).ok_or_else(missing)?.iter().map(dump).collect());
            }
            "rados listwatchers" if name == "rbd_mirroring" => {
                let here = self.images.values().filter(|image| image.place == object.0);
                let daemons = here.filter_map(|image| Some(&image.mirror.as_ref()?.daemon));
                let lines = String::from_iter(daemons.map(|it| format!("watcher={it} client.1 cookie=1\n")));
                return Some(lines).filter(|lines| !lines.is_empty()).ok_or_else(missing);
            }
            other => return Err(Failure::new(Errno::NOSYS, other)),
        }
        Ok(String::new())
    }
}

fn dump((key, value): (&String, &String)) -> String {
    let mut text = format!("{key}\nvalue ({} bytes) :\n", value.len());
    for (index, row) in value.as_bytes().chunks(16).enumerate() {
        let half = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!(" {byte:02x}")));
        let digits = Vec::from_iter(row.chunks(8).map(half)).join(" ");
        let shown =
            row.iter().map(|&byte| if byte == b' ' || byte.is_ascii_graphic() { byte.into() } else { '.' });
        text += &format!("{:08x} {digits:49}  |{}|\n", index * 16, String::from_iter(shown));
    }
    if !value.is_empty() {
        text += &format!("{:08x}\n", value.len());
    }
    text + "\n"
}
