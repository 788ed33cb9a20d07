//! Generates the wire types, with no protoc to install.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["loadstone.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure().bytes(".").codec_path("crate::wire::SmallBuffers").compile_fds(descriptors)?)
}
