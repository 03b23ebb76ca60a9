//! The examples of the README and the guide, and the manual's links.

use std::fs;
use std::os::unix::fs::symlink;

use kpack_tests::files::names;
use kpack_tests::pages::{assert_prints_what_it_shows, blocks, run};
use kpack_tests::product::{root, scratch};
use kpack_tests::run::assert_mentions;

#[test]
fn each_command_prints_what_its_page_shows() {
    let dir = scratch();
    symlink(root().join("test_assets"), dir.path().join("test_assets")).unwrap();
    assert!(assert_prints_what_it_shows("docs/guide.md", dir.path()) > 10);
    assert_eq!(assert_prints_what_it_shows("docs/sizes.md", dir.path()), 1);
    let first =
        blocks("README.md", "sh")[0].lines().next().unwrap().replace("cargo run --", "kpack");
    assert_mentions(&run(dir.path(), &first), &["Went from 120.0 KB to 42.1 KB"]);
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let docs = names(&root().join("docs")).into_iter().map(|name| format!("docs/{name}"));
    for page in docs.chain(["README.md", "ARCHITECTURE.md", "CHANGELOG.md"].map(String::from)) {
        let page = root().join(page);
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let target = fs::read_to_string(target).unwrap_or_else(|_| panic!("{page:?}: {link}"));
            let headings = target.lines().filter(|line| line.starts_with('#'));
            let mut anchors = headings.map(|line| {
                line.to_lowercase().replace(['#', ',', '\'', '`'], "").trim().replace(' ', "-")
            });
            assert!(anchor.is_empty() || anchors.any(|own| own == anchor), "{page:?}: {link}");
        }
    }
}
