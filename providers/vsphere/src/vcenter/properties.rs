//! The property collector: one query, and its pages.

use std::collections::BTreeMap;

use hawser_provider::{Call, Error};

use super::{
    VCenter,
    fault::{Failure, Fault},
    methods::{CONTINUE, Method, RETRIEVE, Service},
    soap::Login,
    xml::{Element, Ref, Xml},
};

/// A VM with its devices can take 100 KiB.
const PAGE: usize = 200;
const MOST_PAGES: usize = 2000;

pub(super) struct Query<'a> {
    pub(super) service: Service,
    /// The properties of each type of object.
    pub(super) wanted: &'a [(&'a str, &'a [&'a str])],
    pub(super) from: Start<'a>,
}

pub(super) enum Start<'a> {
    /// Those that no longer exist are left out.
    These(&'a [Ref]),
    /// What a property of these objects refers to.
    Through(&'a [Ref], &'static str),
    /// The same, of one of the session's objects.
    Session(fn(&Login) -> &Ref, &'static str),
}

pub(super) struct Object {
    pub(super) reference: Ref,
    /// Those that are set.
    properties: BTreeMap<String, Element>,
    /// Why a property could not be read.
    pub(super) fault: Option<Fault>,
}

impl Object {
    fn new(mut content: Element) -> Option<Self> {
        let (reference, fault) =
            (content.reference("obj")?, content.at("missingSet/fault").map(Fault::localized));
        content.children.retain(|child| child.name == "propSet");
        let property = |set: Element| {
            Some((set.text("name")?.to_owned(), set.children.into_iter().find(|child| child.name == "val")?))
        };
        Some(Self {
            reference,
            fault,
            properties: content.children.into_iter().filter_map(property).collect(),
        })
    }

    pub(super) fn get(&self, property: &str) -> Option<&Element> {
        self.properties.get(property)
    }

    pub(super) fn text(&self, property: &str) -> Option<&str> {
        self.get(property).map(|value| value.text.as_str())
    }

    pub(super) fn link(&self, property: &str) -> Option<Ref> {
        self.get(property).map(|value| Ref::new(&value.kind, &value.text))
    }

    /// The items of an array.
    pub(super) fn items(&self, property: &str) -> &[Element] {
        self.get(property).map_or(&[], |array| &array.children)
    }
}

impl Query<'_> {
    fn arguments(&self, login: &Login) -> Xml {
        let through = |xml: Xml, start: &Ref, path: &str| {
            let step = Xml::new().text("type", &start.kind).text("path", path).text("skip", false);
            let start = Xml::new().refer("obj", start).text("skip", true);
            xml.nest("objectSet", start.typed("selectSet", "TraversalSpec", step))
        };
        let properties = Xml::new().each(self.wanted, |xml, (kind, paths)| {
            xml.nest(
                "propSet",
                Xml::new().text("type", kind).each(*paths, |xml, path| xml.text("pathSet", path)),
            )
        });
        let filter = match self.from {
            Start::These(objects) => properties
                .each(objects, |xml, object| {
                    xml.nest("objectSet", Xml::new().refer("obj", object).text("skip", false))
                })
                .text("reportMissingObjectsInResults", true),
            Start::Through(starts, path) => properties
                .each(starts, |xml, start| through(xml, start, path))
                .text("reportMissingObjectsInResults", true),
            Start::Session(start, path) => through(properties, start(login), path),
        };
        Xml::on(&login.collector).nest("specSet", filter).nest("options", Xml::new().text("maxObjects", PAGE))
    }
}

impl VCenter {
    /// `keep` reduces each object as its page arrives.
    pub(super) async fn collect<T: Send>(
        &self,
        call: Call<'_>,
        query: Query<'_>,
        keep: impl Fn(Object) -> Option<T> + Sync,
    ) -> Result<Vec<T>, Error> {
        if matches!(query.from, Start::These([]) | Start::Through([], _)) {
            return Ok(Vec::new());
        }
        let (query, keep) = (&query, &keep);
        Ok(self.in_session(call, |login| async move { self.pages(call, &login, query, keep).await }).await?)
    }

    async fn pages<T>(
        &self,
        call: Call<'_>,
        login: &Login,
        query: &Query<'_>,
        keep: &(impl Fn(Object) -> Option<T> + Sync),
    ) -> Result<Vec<T>, Failure> {
        let (mut kept, mut next, mut last_token) = (Vec::new(), (RETRIEVE, query.arguments(login)), None);
        for _ in 0..MOST_PAGES {
            let method = Method { service: query.service, ..next.0 };
            let (mut reply, _) = login.wire.send(call, &method, None, next.1).await?;
            let Some(page) = reply.children.pop() else { return Ok(kept) };
            let token = page.text("token").map(str::to_owned);
            let is_stuck = token == last_token && page.at("objects").is_none();
            for content in page.children.into_iter().filter(|child| child.name == "objects") {
                let object = Object::new(content).ok_or_else(|| self.garbled("an object has no name"))?;
                match &object.fault {
                    // The collector answers even without a session, with this in the place of each property.
                    Some(fault) if fault.ends_the_session() => {
                        let error = fault.error(method.action.name);
                        return Err(Failure { error, fault: Some(Box::new(fault.clone())) });
                    }
                    Some(fault) if fault.kind() == "ManagedObjectNotFound" => {}
                    _ => kept.extend(keep(object)),
                }
            }
            let Some(token) = token else { return Ok(kept) };
            if is_stuck {
                break;
            }
            next = (CONTINUE, Xml::on(&login.collector).text("token", &token));
            last_token = Some(token);
        }
        Err(self.garbled("its pages do not end").into())
    }
}
