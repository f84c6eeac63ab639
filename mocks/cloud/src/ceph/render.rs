//! The JSON that `rbd` prints.

use serde_json::{Value, json};

use super::command::Command;
use super::model::World;
use super::{Image, Snapshot};

impl World {
    pub(super) fn render_info(&self, image: &Image, at: Option<&Snapshot>) -> Value {
        let mut info = json!({
            "name": image.name,
            "id": image.id,
            "size": at.map_or(image.size, |snapshot| snapshot.size),
            "snapshot_count": image.snapshots.len(),
            "format": 2,
            "features": image.features,
            "create_timestamp": "Thu Jan  1 00:00:01 2026",
        });
        let parent = image.parent.as_ref().filter(|_| !image.is_flat).and_then(|(id, _)| self.images.get(id));
        if let Some(parent) = parent {
            info["parent"] = relative(parent);
        }
        if let Some(mirror) = &image.mirror {
            info["mirroring"] = json!({"mode": "snapshot", "state": "enabled", "primary": mirror.is_primary});
        }
        info
    }

    /// In the long form, each snapshot has a row after its image's.
    pub(super) fn render_listing(&self, command: &Command) -> Value {
        let place = command.place();
        let mut images =
            Vec::from_iter(self.images.values().filter(|it| !it.is_trashed && it.place == place));
        images.sort_by_key(|image| &image.name);
        if !command.params.contains_key("long") {
            return images.iter().map(|image| json!(image.name)).collect();
        }
        let mut rows = Vec::new();
        for Image { name, id, size, snapshots, .. } in images {
            rows.push(json!({"image": name, "id": id, "size": size, "format": 2}));
            rows.extend(snapshots.iter().filter(|it| !it.is_trashed).map(
                |it| json!({"image": name, "id": id, "snapshot": it.name, "size": it.size, "format": 2}),
            ));
        }
        rows.into()
    }

    pub(super) fn render_status(&self, image: &Image) -> Value {
        let all = image.watchers.iter().chain(image.mirror.as_ref().map(|mirror| &mirror.daemon));
        let watchers = all.filter(|address| !self.blocklist.contains_key(*address));
        json!({"watchers": Vec::from_iter(watchers.map(|it| json!({"address": it, "client": 1, "cookie": 1})))})
    }

    pub(super) fn render_children(&self, image: &Image, command: &Command) -> Value {
        let mut found = Vec::from_iter(self.children(&image.id));
        let mut searched = 0;
        while let Some(&next) = found.get(searched).filter(|_| command.params.contains_key("descendants")) {
            // Only an image with snapshots has children.
            if !next.snapshots.is_empty() {
                found.extend(self.children(&next.id));
            }
            searched += 1;
        }
        found.retain(|image| !image.is_trashed || command.params.contains_key("all"));
        found.sort_by(|a, b| (&a.place, &a.name).cmp(&(&b.place, &b.name)));
        found.into_iter().map(relative).collect()
    }
}

fn relative(Image { place, name, id, is_trashed, .. }: &Image) -> Value {
    json!({"pool": place.pool, "pool_namespace": place.namespace, "image": name, "id": id, "trash": is_trashed})
}
