//! The filter on Debian's kernels, with bonds, VLAN devices and real drivers. Each test boots a guest and runs in it.

mod af_xdp;
mod check;
mod offloads;
mod traffic;
mod trunk;

/// Makes two tests of a function that takes a kernel.
macro_rules! on_both_kernels {
    ($name:ident) => {
        mod $name {
            use glacis_lab::Kernel;

            #[test]
            #[ignore = "needs root and GLACIS_TEST_GUESTS"]
            fn linux_6_1() -> anyhow::Result<()> {
                super::$name(Kernel::Linux6_1)
            }

            #[test]
            #[ignore = "needs root and GLACIS_TEST_GUESTS"]
            fn linux_6_12() -> anyhow::Result<()> {
                super::$name(Kernel::Linux6_12)
            }
        }
    };
}
use on_both_kernels;
