//! The messages, servers and clients that are generated from `proto/`.

pub mod csi {
    use std::fmt;

    tonic::include_proto!("csi.v1");

    /// It shows only the names of the secrets.
    impl fmt::Debug for NodeStageVolumeRequest {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.debug_struct("NodeStageVolumeRequest")
                .field("volume_id", &self.volume_id)
                .field("publish_context", &self.publish_context)
                .field("staging_target_path", &self.staging_target_path)
                .field("volume_capability", &self.volume_capability)
                .field("secrets", &self.secrets.keys())
                .field("volume_context", &self.volume_context)
                .finish()
        }
    }
}

pub mod registration {
    tonic::include_proto!("pluginregistration");
}

#[cfg(test)]
mod tests {
    use super::csi::NodeStageVolumeRequest;

    #[test]
    fn a_stage_prints_no_secret() {
        let secrets = [("userKey".into(), "hunter2".into())].into();
        let printed = format!("{:#?}", NodeStageVolumeRequest { secrets, ..Default::default() });
        assert!(printed.contains("userKey") && !printed.contains("hunter2"), "{printed}");
    }
}
