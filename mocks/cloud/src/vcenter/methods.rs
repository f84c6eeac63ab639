//! Every SOAP method, and those of them that answer at once.

use super::front::Request;
use super::inventory::{DATACENTER, DATACENTER_PATH, Entity, ROOT};
use super::model::Disk;
use super::soap::{Error, Node, Result, id, nest, reference, text, typed};
use super::world::World;

pub(super) const VERSION: &str = "8.0.3.0";
/// IDs and names. The first fits every datastore, and the second only the shared one.
pub(super) const POLICIES: [(&str, &str); 2] = [
    ("aa6d5a82-0000-4000-8000-000000000001", "Silver"),
    ("aa6d5a82-0000-4000-8000-000000000002", "Gold & Fast"),
];
const DISKS: &str = "VcenterVStorageObjectManager";
const CNS: &str = "CnsVolumeManager";

pub(super) struct Method {
    pub(super) name: &'static str,
    pub(super) path: &'static str,
    /// The type of its `_this`.
    pub(super) of: &'static str,
    pub(super) run: fn(&mut World, &Request) -> Result<String>,
}

const fn method(
    path: &'static str,
    of: &'static str,
    name: &'static str,
    run: fn(&mut World, &Request) -> Result<String>,
) -> Method {
    Method { name, path, of, run }
}

pub(super) static METHODS: [Method; 26] = [
    method("/sdk", "ServiceInstance", "RetrieveServiceContent", |_, _| Ok(service_content())),
    method("/sdk", "SessionManager", "Login", World::log_in),
    method("/sdk", "SessionManager", "Logout", |world, request| {
        world.sessions.soap.remove(&request.session);
        Ok(String::new())
    }),
    method("/sdk", "ViewManager", "CreateContainerView", World::create_view),
    method("/sdk", "PropertyCollector", "RetrievePropertiesEx", World::retrieve),
    method("/sdk", "PropertyCollector", "ContinueRetrievePropertiesEx", World::resume),
    method("/sdk", "AuthorizationManager", "HasPrivilegeOnEntities", World::privileges),
    method("/sdk", "VirtualDiskManager", "QueryVirtualDiskUuid", World::query_file),
    method("/sdk", DISKS, "ListVStorageObject", World::list_disks),
    method("/sdk", DISKS, "RetrieveVStorageObject", |world, request| {
        world.render(world.named_disk(request)?)
    }),
    method("/sdk", DISKS, "RetrieveSnapshotInfo", World::list_snapshots),
    method("/sdk", DISKS, "SetVStorageObjectControlFlags", World::set_flags),
    method("/sdk", DISKS, "RegisterDisk", World::register),
    method("/vsanHealth", CNS, "CnsQueryVolume", World::query),
    method("/vsanHealth", CNS, "CnsQuerySnapshots", World::query_snapshots),
    method("/vsanHealth", CNS, "CnsCreateVolume", World::change),
    method("/vsanHealth", CNS, "CnsAttachVolume", World::change),
    method("/vsanHealth", CNS, "CnsDetachVolume", World::change),
    method("/vsanHealth", CNS, "CnsExtendVolume", World::change),
    method("/vsanHealth", CNS, "CnsDeleteVolume", World::change),
    method("/vsanHealth", CNS, "CnsCreateSnapshots", World::change),
    method("/vsanHealth", CNS, "CnsDeleteSnapshots", World::change),
    method("/pbm", "PbmServiceInstance", "PbmRetrieveServiceContent", |_, _| {
        let manager = reference("profileManager", "PbmProfileProfileManager", "ProfileManager");
        Ok(nest(
            "returnval",
            manager + &reference("placementSolver", "PbmPlacementSolver", "placementSolver"),
        ))
    }),
    method("/pbm", "PbmPlacementSolver", "PbmCheckRequirements", World::check_policy),
    method("/pbm", "PbmProfileProfileManager", "PbmQueryProfile", |_, _| {
        Ok(POLICIES.map(|(id, _)| nest("returnval", text("uniqueId", id))).concat())
    }),
    method("/pbm", "PbmProfileProfileManager", "PbmRetrieveContent", |_, request| Ok(policies(request))),
];

fn service_content() -> String {
    let about = text("name", "VMware vCenter Server")
        + &text("apiType", "VirtualCenter")
        + &text("apiVersion", VERSION);
    let parts = [
        reference("rootFolder", "Folder", ROOT),
        reference("propertyCollector", "PropertyCollector", "propertyCollector"),
        reference("viewManager", "ViewManager", "ViewManager"),
        nest("about", about),
        reference("sessionManager", "SessionManager", "SessionManager"),
        reference("authorizationManager", "AuthorizationManager", "AuthorizationManager"),
        reference("taskManager", "TaskManager", "TaskManager"),
        reference("virtualDiskManager", "VirtualDiskManager", "virtualDiskManager"),
        reference("vStorageObjectManager", DISKS, "VStorageObjectManager"),
    ];
    nest("returnval", parts.concat())
}

fn policies(request: &Request) -> String {
    let is_asked = |id: &str| request.body.all("profileIds").any(|asked| asked.get("uniqueId") == Some(id));
    let policy = |(id, name): (&str, &str)| {
        typed(
            "returnval",
            "PbmCapabilityProfile",
            nest("profileId", text("uniqueId", id)) + &text("name", name),
        )
    };
    POLICIES.into_iter().filter(|(id, _)| is_asked(id)).map(policy).collect()
}

impl World {
    /// The session's key is also its cookie.
    fn log_in(&mut self, request: &Request) -> Result<String> {
        let key = self.authenticate(request.body.need("userName")?, request.body.need("password")?)?;
        self.open_session(&key);
        Ok(nest("returnval", text("key", key) + &text("userName", &self.config.user)))
    }

    fn privileges(&mut self, request: &Request) -> Result<String> {
        self.session(request.body.need("sessionId")?)?;
        let answer = |entity: &Node| {
            let is_granted =
                !self.forbidden_datastores.contains(&self.inventory.get(&entity.kind, &entity.text)?.name);
            let availability = text("privId", request.body.need("privId")?) + &text("isGranted", is_granted);
            Ok(nest(
                "returnval",
                reference("entity", &entity.kind, &entity.text) + &nest("privAvailability", availability),
            ))
        };
        request.body.all("entity").map(answer).collect()
    }

    fn check_policy(&mut self, request: &Request) -> Result<String> {
        let policy = request.body.need("placementSubjectRequirement.profileId.uniqueId")?;
        let verdict = |hub: &Node| {
            let datastore = self.inventory.get(hub.need("hubType")?, hub.need("hubId")?)?;
            let misfit =
                Error::new("PbmCompatibilityCheckFault", "Datastore does not match current VM policy.");
            let error = (policy != POLICIES[0].0 && datastore.zone.is_some())
                .then(|| nest("error", misfit.localized()));
            let hub = nest("hub", text("hubType", datastore.kind) + &text("hubId", &datastore.id));
            Ok(nest("returnval", hub + &error.unwrap_or_default()))
        };
        request.body.all("hubsToSearch").map(verdict).collect()
    }

    fn usable<'a>(&self, datastore: &'a Entity) -> Result<&'a str> {
        if self.forbidden_datastores.contains(&datastore.name) {
            return Err(Error::denied("Datastore.FileManagement"));
        }
        if self.inaccessible_datastores.contains(&datastore.name) {
            return Err(Error::new(
                "InaccessibleDatastore",
                format!("Datastore '{}' is not accessible.", datastore.name),
            ));
        }
        Ok(&datastore.name)
    }

    fn first_class(&self, request: &Request) -> Result<Vec<&Disk>> {
        let datastore = self.usable(self.inventory.get("Datastore", request.body.need("datastore")?)?)?;
        Ok(self
            .disks
            .values()
            .filter(|disk| disk.is_first_class && !disk.is_only_listed && disk.datastore == datastore)
            .collect())
    }

    fn named_disk(&self, request: &Request) -> Result<&Disk> {
        let id = request.body.need("id.id")?;
        self.first_class(request)?.into_iter().find(|disk| disk.id == id).ok_or_else(|| Error::not_found(id))
    }

    fn list_disks(&mut self, request: &Request) -> Result<String> {
        Ok(self.first_class(request)?.iter().map(|disk| id("returnval", &disk.id)).collect())
    }

    fn render(&self, disk: &Disk) -> Result<String> {
        let file = reference("datastore", "Datastore", &self.inventory.datastore(&disk.datastore)?.id)
            + &text("filePath", disk.path());
        let fields = [
            id("id", &disk.id),
            text("name", &disk.name),
            text("createTime", disk.created_at),
            text("keepAfterDeleteVm", disk.keep_after_delete_vm),
            typed("backing", "BaseConfigInfoDiskFileBackingInfo", file),
            text("capacityInMB", disk.mib),
        ];
        Ok(nest("returnval", nest("config", fields.concat())))
    }

    fn list_snapshots(&mut self, request: &Request) -> Result<String> {
        let disk = self.named_disk(request)?;
        let own = self.snapshots.values().filter(|snapshot| snapshot.is_made && snapshot.disk == disk.id);
        let fields = own.map(|one| {
            id("id", &one.id) + &text("createTime", one.taken_at) + &text("description", &one.description)
        });
        Ok(nest("returnval", String::from_iter(fields.map(|fields| nest("snapshots", fields)))))
    }

    fn set_flags(&mut self, request: &Request) -> Result<String> {
        if request.body.need("controlFlags")? != "keepAfterDeleteVm" {
            return Err(Error::invalid("controlFlags"));
        }
        let id = self.named_disk(request)?.id.clone();
        self.disk_mut(&id)?.keep_after_delete_vm = true;
        Ok(String::new())
    }

    /// It knows no datastore cluster or folder in a path, and wants the extension.
    fn file(&self, datastore: &str, file: &str) -> Result<&Disk> {
        let path = format!("[{}] {file}", self.usable(self.inventory.datastore(datastore)?)?);
        let found = self.disk(&path).ok().filter(|disk| disk.is_made);
        found.ok_or_else(|| Error::new("FileNotFound", format!("File {path} was not found")))
    }

    fn query_file(&mut self, request: &Request) -> Result<String> {
        let parts = request.body.need("name")?.strip_prefix('[').and_then(|rest| rest.split_once("] "));
        let (datastore, file) = parts.ok_or_else(|| Error::invalid("name"))?;
        if request.body.need("datacenter")? != DATACENTER {
            return Err(Error::invalid("datacenter"));
        }
        Ok(text("returnval", &self.file(datastore, file)?.wwn))
    }

    fn register(&mut self, request: &Request) -> Result<String> {
        let parts =
            request.body.need("path")?.split_once("/folder/").and_then(|(_, rest)| rest.split_once('?'));
        let (file, query) = parts.ok_or_else(|| Error::invalid("path"))?;
        let value = |key| {
            form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == key).map(|(_, value)| value)
        };
        if value("dcPath").as_deref() != Some(DATACENTER_PATH) {
            return Err(Error::not_found("dcPath"));
        }
        let file = percent_encoding::percent_decode_str(file).decode_utf8_lossy();
        let id = self.file(&value("dsName").unwrap_or_default(), &file)?.id.clone();
        if std::mem::replace(&mut self.disk_mut(&id)?.is_first_class, true) {
            return Err(Error::new("AlreadyExists", "The disk is registered already.").with(text("name", id)));
        }
        self.render(self.disk(&id)?)
    }
}
