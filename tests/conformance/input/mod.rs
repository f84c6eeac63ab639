//! Bad input to the providers: from users, from files and from the cloud.

mod files;
pub(crate) mod mangle;
mod parsers;
mod replies;
mod samples;
pub(crate) mod server;

/// Makes a test for each cloud of each generic function.
macro_rules! on_every_cloud {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use hawser_mock_cloud::{arm::Arm, ec2::Ec2, gce::Gce};

            #[tokio::test]
            async fn aws() {
                super::$test::<Ec2>().await;
            }

            #[tokio::test]
            async fn azure() {
                super::$test::<Arm>().await;
            }

            #[tokio::test]
            async fn gce() {
                super::$test::<Gce>().await;
            }
        }
    )+};
}
use on_every_cloud;
