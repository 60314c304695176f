//! Bad usage and bad input.

use std::fs;

use tempfile::TempDir;

use crate::in_directory;

#[test]
fn bad_input_exits_2_with_the_cause() {
    let directory = TempDir::new().unwrap();
    for (name, text) in [
        ("one.csv", "name\nNVIDIA L4\n"),
        ("other.csv", "name\nNVIDIA L40S\n"),
        ("prose.txt", "Dear support,\n"),
        ("bad.toml", "[[card]]\n\x1b[2J"),
    ] {
        fs::write(directory.path().join(name), text).unwrap();
    }
    for (arguments, cause) in [
        ("check one.csv", "--sku"),
        ("check --sku 8x-h100 one.csv", "the nearest are 8x-h100-"),
        ("check --sku 1x-l4 absent", "cannot read absent: No such file"),
        ("check --sku 1x-l4 .", "cannot read .: Is a directory"),
        ("check --sku 1x-l4 /dev/zero", "larger than the limit of 16 MiB"),
        ("check --sku 1x-l4 -", "cannot use standard input: it is empty"),
        ("show one.csv prose.txt", "cannot use prose.txt: it is of no known kind"),
        (
            "show one.csv other.csv",
            "one.csv and other.csv contradict each other: GPU 0's name is \"NVIDIA L4\"",
        ),
        ("show --catalogue bad.toml one.csv", "cannot use the catalogue bad.toml"),
        ("verify one.csv --key 12", "64 hexadecimal digits"),
    ] {
        let run = in_directory(directory.path(), arguments);
        assert!(run.status == 2 && run.stderr.contains(cause), "{arguments}: {} {}", run.status, run.stderr);
        assert!(run.stdout.is_empty() && !run.stderr.contains('\x1b'), "{arguments}");
    }
}

#[test]
fn the_skus_are_listed() {
    let text = in_directory(".".as_ref(), "skus").stdout;
    let line = text.lines().find(|line| line.starts_with("8x-h100-sxm5 ")).unwrap();
    let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(line, "8x-h100-sxm5 switch, 900 GB/s 1024 GB 8 × 3.84 TB 25 Gbit/s NVIDIA H100 80GB HBM3");
}
