//! No default destroys the only copy of someone's work.

mod closing;
mod desk;
mod endings;
mod history;
mod mcp;
mod project;
mod project_file;
mod serving;

#[path = "../../../host-harness/docs/round_trip.rs"]
mod example;

#[tokio::test]
async fn the_librarys_example_does_what_it_says() {
    let bridge = end_to_end::Bridge::plain();
    let [state, project] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let environment = bridge.environment(serde_json::json!({}));
    example::round_trip(environment, state.path(), project.path()).await.unwrap();
    assert_eq!(std::fs::read(project.path().join("answer")).unwrap(), b"first\n");
}
