use hawser_azure::shared::Home;
use hawser_provider::{Access, ClaimName, DiskName, DiskSpec, Properties, Size, VolumeMode};

pub(crate) fn map(pairs: &[(&str, &str)]) -> Properties {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

pub(crate) fn home() -> Home {
    Home {
        subscription: "s".into(),
        group: "Nodes".into(),
        location: "eastus".into(),
        storage_suffix: crate::PUBLIC_SUFFIX,
        network: Some("net".into()),
        subnet: Some("nodes".into()),
        ..Home::default()
    }
}

pub(crate) fn spec(parameters: &[(&str, &str)]) -> DiskSpec {
    DiskSpec {
        name: DiskName::new("pvc-1"),
        claim: ClaimName { namespace: "shop".into(), name: "data".into() },
        cluster_id: "cluster".into(),
        size: Size::from_gib(10),
        mode: VolumeMode::Filesystem,
        access: vec![Access::ReadWriteMany],
        fs_type: None,
        parameters: map(parameters),
        mutable_parameters: Properties::new(),
        origin: None,
    }
}
