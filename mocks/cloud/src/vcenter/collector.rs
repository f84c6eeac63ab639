//! The property collector, with one step of traversal.

use std::collections::{BTreeSet, VecDeque};

use super::front::Request;
use super::inventory::{is_a, no_property};
use super::soap::{Error, Node, Result, nest, reference, text};
use super::world::World;

/// The server may page however it likes.
const LARGEST_PAGE: usize = 100;

/// A type and an ID.
type Object = (String, String);

impl World {
    pub(super) fn create_view(&mut self, request: &Request) -> Result<String> {
        let view = format!("session[{}]", self.new_uuid());
        let kinds = request.body.all("type").map(|kind| kind.text.clone()).collect();
        self.session(&request.session)?.views.insert(view.clone(), kinds);
        Ok(reference("returnval", "ContainerView", &view))
    }

    pub(super) fn retrieve(&mut self, request: &Request) -> Result<String> {
        let filter = request.body.at("specSet").filter(|filter| filter.at("objectSet").is_some());
        let filter = filter.ok_or_else(|| Error::invalid("specSet"))?;
        let (mut objects, mut contents) = (BTreeSet::new(), Vec::new());
        for start in filter.all("objectSet") {
            let node = start.at("obj").ok_or_else(|| Error::invalid("obj"))?;
            let object = (node.kind.clone(), node.text.clone());
            match self.check_exists(&request.session, &object) {
                Ok(()) => {}
                Err(gone) if filter.get("reportMissingObjectsInResults") == Some("true") => {
                    let missing = nest("missingSet", text("path", "") + &nest("fault", gone.localized()));
                    contents.push(nest("objects", reference("obj", &object.0, &object.1) + &missing));
                    continue;
                }
                Err(gone) => return Err(gone),
            }
            for step in start.all("selectSet") {
                objects.extend(self.follow(&request.session, &object, step)?);
            }
            objects.extend((start.get("skip") != Some("true")).then_some(object));
        }
        for object in &objects {
            contents.extend(self.content(object, filter)?);
        }

        let asked = request.body.number("options.maxObjects").map_or(LARGEST_PAGE, |most| most as usize);
        let size = asked.min(self.config.paging.max_page.unwrap_or(LARGEST_PAGE)).max(1);
        let empty = self.config.paging.empty_pages.then(Vec::new);
        let pages =
            contents.chunks(size).flat_map(|page| empty.clone().into_iter().chain([page.to_vec()])).collect();
        self.page(request, pages)
    }

    pub(super) fn resume(&mut self, request: &Request) -> Result<String> {
        let pages = self.session(&request.session)?.pages.remove(request.body.need("token")?);
        self.page(request, pages.ok_or_else(|| Error::invalid("token"))?)
    }

    fn page(&mut self, request: &Request, mut pages: VecDeque<Vec<String>>) -> Result<String> {
        let Some(page) = pages.pop_front() else { return Ok(String::new()) };
        if pages.is_empty() {
            return Ok(nest("returnval", page.concat()));
        }
        let token = self.serial().to_string();
        self.session(&request.session)?.pages.insert(token.clone(), pages);
        Ok(nest("returnval", text("token", token) + &page.concat()))
    }

    fn check_exists(&self, session: &str, (kind, id): &Object) -> Result<()> {
        let exists = match kind.as_str() {
            "ContainerView" => self.sessions.soap[session].views.contains_key(id),
            "TaskManager" => true,
            "Task" => self.recent_tasks().any(|task| task.id == *id),
            "VirtualMachine" => self.vm_at(id).is_ok(),
            _ => self.inventory.get(kind, id).is_ok(),
        };
        if exists { Ok(()) } else { Err(Error::no_object(kind, id)) }
    }

    fn follow(&self, session: &str, (kind, id): &Object, step: &Node) -> Result<Vec<Object>> {
        if step.kind != "TraversalSpec" || step.need("type")? != kind {
            return Err(Error::invalid("selectSet"));
        }
        let object = |kind: &str, id: &str| (kind.to_owned(), id.to_owned());
        Ok(match (kind.as_str(), step.need("path")?) {
            ("ContainerView", "view") => {
                let vms = self.vms.values().map(|vm| object("VirtualMachine", &vm.reference));
                let all = self.inventory.0.iter().map(|entity| object(entity.kind, &entity.id)).chain(vms);
                let kinds = &self.sessions.soap[session].views[id];
                all.filter(|(kind, _)| kinds.iter().any(|wanted| is_a(kind, wanted))).collect()
            }
            ("TaskManager", "recentTask") => {
                self.recent_tasks().map(|task| object("Task", &task.id)).collect()
            }
            ("Datastore", "vm") => self
                .vms_on(self.inventory.get(kind, id)?)
                .map(|vm| object("VirtualMachine", &vm.reference))
                .collect(),
            (_, path) => return Err(no_property(path)),
        })
    }

    /// `None` if no property is asked of its type.
    fn content(&self, (kind, id): &Object, filter: &Node) -> Result<Option<String>> {
        let specs =
            filter.all("propSet").filter(|spec| spec.get("type").is_some_and(|wanted| is_a(kind, wanted)));
        let paths = Vec::from_iter(specs.flat_map(|spec| spec.all("pathSet")).map(|path| path.text.as_str()));
        let mut content = reference("obj", kind, id);
        let is_forbidden = kind == "VirtualMachine" && self.vm_at(id)?.is_forbidden;
        for path in &paths {
            if is_forbidden {
                content += &nest(
                    "missingSet",
                    text("path", path) + &nest("fault", Error::denied("System.Read").localized()),
                );
                continue;
            }
            let value = match kind.as_str() {
                "Task" => self.task_property(id, path)?,
                "VirtualMachine" => self.vm_property(self.vm_at(id)?, path)?,
                _ => self.entity_property(self.inventory.get(kind, id)?, path)?,
            };
            content.extend(value.map(|value| nest("propSet", text("name", path) + &value)));
        }
        Ok((!paths.is_empty()).then(|| nest("objects", content)))
    }
}
