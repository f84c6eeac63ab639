use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::{Namespace, Node, Service};
use kube::api::{ListParams, ObjectList, WatchEvent, WatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Config, ResourceExt};
use tokio::time::{Instant, timeout};

use super::*;

fn server_with_nodes(names: &[&str]) -> (ApiServer, Api<Node>) {
    let server = ApiServer::new(1);
    for name in names {
        server.create(Kind::Node, named(name)).unwrap();
    }
    let nodes = Api::all(server.client("hawser"));
    (server, nodes)
}

fn names<K: ResourceExt + Clone>(list: &ObjectList<K>) -> Vec<String> {
    list.iter().map(ResourceExt::name_any).collect()
}

struct Watcher(BoxStream<'static, watcher::Result<Event<Node>>>);

impl Watcher {
    fn new(nodes: Api<Node>, config: watcher::Config) -> Self {
        Self(watcher(nodes, config).boxed())
    }

    /// What it reports until it has been quiet for a minute.
    async fn drain(&mut self) -> Vec<String> {
        let mut seen = Vec::new();
        while let Ok(Some(event)) = timeout(MINUTE, self.0.next()).await {
            seen.push(match event {
                Ok(Event::Init) => "init".into(),
                Ok(Event::InitDone) => "done".into(),
                Ok(Event::InitApply(node) | Event::Apply(node)) => format!("+{}", node.name_any()),
                Ok(Event::Delete(node)) => format!("-{}", node.name_any()),
                Err(watcher::Error::WatchError(status)) => status.code.to_string(),
                Err(error) => panic!("{error}"),
            });
        }
        seen
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_cluster_has_a_version_and_two_namespaces() {
    let client = ApiServer::new(1).client("hawser");
    assert_eq!(client.apiserver_version().await.unwrap().minor, "34");
    let namespaces = Api::<Namespace>::all(client.clone());
    assert_eq!(names(&namespaces.list(&ListParams::default()).await.unwrap()), ["default", "kube-system"]);
    assert!(namespaces.get_status("kube-system").await.unwrap().uid().is_some());
    assert_eq!(refusal(Api::<Service>::all(client).list(&ListParams::default()).await), "404 NotFound");
}

#[tokio::test(start_paused = true)]
async fn lists_select_by_namespace_and_name() {
    let (server, in_default) = server_with_claim();
    let mut other = claim("logs");
    other["metadata"]["namespace"] = "kube-system".into();
    server.create(Kind::Claim, other).unwrap();
    let everywhere = Api::<PersistentVolumeClaim>::all(server.client("hawser"));
    let all = ListParams::default;

    assert_eq!(names(&in_default.list(&all()).await.unwrap()), ["data"]);
    assert_eq!(names(&everywhere.list(&all()).await.unwrap()), ["data", "logs"]);
    assert_eq!(names(&everywhere.list(&all().fields("metadata.name=logs")).await.unwrap()), ["logs"]);
    assert_eq!(refusal(everywhere.list(&all().fields("status.phase=Bound")).await), "400 BadRequest");
    assert_eq!(refusal(everywhere.list(&all().labels("a!=b")).await), "400 BadRequest");

    let label = serde_json::json!({"metadata": {"labels": {"example.com/a": "b"}}});
    server.patch(Kind::Claim, "default/data", label).unwrap();
    assert_eq!(names(&everywhere.list(&all().labels("example.com/a=b")).await.unwrap()), ["data"]);
    assert!(everywhere.list(&all().labels("example.com/a=c")).await.unwrap().items.is_empty());
}

#[tokio::test(start_paused = true)]
async fn pods_are_listed_by_their_node() {
    let server = ApiServer::new(1);
    for name in ["a", "b"] {
        let pod =
            serde_json::json!({"metadata": {"name": name}, "spec": {"nodeName": name, "containers": []}});
        server.create(Kind::Pod, pod).unwrap();
    }
    let pods = Api::<k8s_openapi::api::core::v1::Pod>::all(server.client("hawser"));
    assert_eq!(names(&pods.list(&ListParams::default().fields("spec.nodeName=b")).await.unwrap()), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn pages_share_one_snapshot_until_it_is_compacted() {
    let (server, nodes) = server_with_nodes(&["a", "b", "c", "d"]);
    let first = nodes.list(&ListParams::default().limit(2)).await.unwrap();
    server.delete(Kind::Node, "c").unwrap();
    server.create(Kind::Node, named("e")).unwrap();

    let rest = ListParams::default().limit(2).continue_token(first.metadata.continue_.as_ref().unwrap());
    let second = nodes.list(&rest).await.unwrap();
    assert_eq!([names(&first), names(&second)], [["a", "b"], ["c", "d"]]);
    assert_eq!(second.metadata.resource_version, first.metadata.resource_version);
    assert_eq!(second.metadata.continue_, None);

    server.compact();
    assert_eq!(refusal(nodes.list(&rest).await), "410 Expired");
}

#[tokio::test(start_paused = true)]
async fn objects_made_since_the_first_page_take_no_place_in_later_ones() {
    let (server, nodes) = server_with_nodes(&["a", "m", "n", "o"]);
    let mut page = nodes.list(&ListParams::default().limit(1)).await.unwrap();
    for name in ["b", "c", "d"] {
        server.create(Kind::Node, named(name)).unwrap();
    }
    server.delete(Kind::Node, "o").unwrap();

    let mut seen = names(&page);
    while let Some(token) = &page.metadata.continue_ {
        page = nodes.list(&ListParams::default().limit(1).continue_token(token)).await.unwrap();
        seen.extend(names(&page));
    }
    assert_eq!(seen, ["a", "m", "n", "o"]);
}

#[tokio::test]
async fn a_restored_object_is_listed_patched_and_watched_over_a_socket() {
    let (server, _) = server_with_nodes(&["a"]);
    let node =
        |version: u64| json!({"metadata": {"name": "b", "uid": "1", "resourceVersion": version.to_string()}});
    server.restore(Kind::Node, "b".into(), node).unwrap();
    let listener = server.listen("hawser").await.unwrap();
    let kubeconfig = Kubeconfig::from_yaml(&listener.kubeconfig()).unwrap();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    config.proxy_url = None;
    let nodes = Api::<Node>::all(config.try_into().unwrap());

    let list = nodes.list(&ListParams::default()).await.unwrap();
    assert_eq!(names(&list), ["a", "b"]);
    let version = list.metadata.resource_version.unwrap();
    let patch = json!({"metadata": {"resourceVersion": version, "labels": {"step": "one"}}});
    merge(&nodes, "b", patch).await.unwrap();
    let event = nodes.watch(&WatchParams::default(), &version).await.unwrap().boxed().next().await;
    assert!(matches!(event, Some(Ok(WatchEvent::Modified(node))) if node.uid().unwrap() == "1"));
}

#[tokio::test(start_paused = true)]
async fn a_watcher_lists_then_follows_across_timeouts() {
    let (server, nodes) = server_with_nodes(&["a", "b", "c"]);
    let mut watcher = Watcher::new(nodes, watcher::Config::default().page_size(2).timeout(7));
    assert_eq!(watcher.drain().await, ["init", "+a", "+b", "+c", "done"]);

    server.patch(Kind::Node, "a", label("one")).unwrap();
    server.patch(Kind::Node, "a", label("one")).unwrap();
    server.create(Kind::Claim, claim("data")).unwrap();
    server.delete(Kind::Node, "b").unwrap();
    assert_eq!(watcher.drain().await, ["+a", "-b"]);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_watch_resumes_unless_history_is_gone() {
    let (server, nodes) = server_with_nodes(&["a", "b"]);
    let mut watcher = Watcher::new(nodes, watcher::Config::default());
    watcher.drain().await;

    server.create(Kind::Node, named("c")).unwrap();
    server.drop_watches();
    assert_eq!(watcher.drain().await, ["+c"]);

    server.delete(Kind::Node, "a").unwrap();
    server.drop_watches();
    server.compact();
    assert_eq!(watcher.drain().await, ["410", "init", "+b", "+c", "done"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_from_zero_starts_with_the_present_and_ends_at_its_timeout() {
    let (_server, nodes) = server_with_nodes(&["a", "b"]);
    let start = Instant::now();
    let params = WatchParams::default().fields("metadata.name=b").timeout(30);
    let events: Vec<_> = nodes.watch(&params, "0").await.unwrap().collect().await;
    assert!(matches!(&events[..], [Ok(WatchEvent::Added(node))] if node.name_any() == "b"), "{events:?}");
    assert_eq!(start.elapsed(), Duration::from_secs(30));
}

#[tokio::test(start_paused = true)]
async fn lag_delays_watches_and_cached_lists_but_not_fresh_reads() {
    let (server, nodes) = server_with_nodes(&["a"]);
    server.set_watch_lag_of(Kind::Node, MINUTE);
    let start = Instant::now();
    server.create(Kind::Node, named("b")).unwrap();

    let cached = nodes.list(&ListParams::default().match_any()).await.unwrap();
    assert_eq!(names(&cached), ["a"]);
    assert_eq!(names(&nodes.list(&ListParams::default()).await.unwrap()), ["a", "b"]);

    let version = cached.metadata.resource_version.unwrap();
    let event = nodes.watch(&WatchParams::default(), &version).await.unwrap().boxed().next().await;
    assert!(matches!(event, Some(Ok(WatchEvent::Added(node))) if node.name_any() == "b"));
    assert_eq!(start.elapsed(), MINUTE);
}
