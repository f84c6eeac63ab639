fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["csi.proto", "registration.proto"], ["proto"])?;
    let builder =
        tonic_prost_build::configure().btree_map(".").skip_debug([".csi.v1.NodeStageVolumeRequest"]);
    Ok(builder.compile_fds(descriptors)?)
}
