//! One SOAP request, and the login that it needs.

use hawser_provider::{Call, Effect, Error, ErrorClass, Password};
use hawser_provider_common::http::{Answer, exchange, unanswered};
use reqwest::{
    Client, StatusCode,
    header::{CONTENT_TYPE, COOKIE, HeaderMap, SET_COOKIE},
};
use url::Url;

use super::{
    fault::{Failure, Fault},
    methods::{CREATE_VIEW, LOGIN, LOGOUT, Method, SERVICE_CONTENT, Service, VERSIONS},
    tls,
    turnstile::Turnstile,
    xml::{Element, Ref, Xml},
};
use crate::config::Server;

const SESSION_COOKIE: &str = "vmware_soap_session";
/// The first with CNS. It serves until the server has named its own.
const OLDEST_VERSION: &str = "6.7.3";

/// The way to one vCenter.
pub(super) struct Wire {
    pub(super) http: Client,
    pub(super) url: Url,
    /// For messages.
    pub(super) name: String,
    version: String,
    cns_version: String,
    cookie: Option<Password>,
}

/// A session, and the objects that its requests name.
pub(crate) struct Login {
    pub(super) wire: Wire,
    pub(super) key: String,
    pub(super) sessions: Ref,
    pub(super) collector: Ref,
    pub(super) authorization: Ref,
    pub(super) tasks: Ref,
    pub(super) files: Ref,
    pub(super) disks: Ref,
    pub(super) vms: Ref,
    /// Every datastore and host, and all that contains one.
    pub(super) inventory: Ref,
}

impl PartialEq for Login {
    fn eq(&self, other: &Self) -> bool {
        self.wire.cookie == other.wire.cookie
    }
}

impl Login {
    pub(super) async fn new(call: Call<'_>, server: &Server, turnstile: &Turnstile) -> Result<Self, Error> {
        let name = format!("vCenter {}", server.host);
        let mut wire = Wire {
            http: tls::client(server).map_err(|error| Error::unavailable(error.0))?,
            url: server.url.clone(),
            name: name.clone(),
            version: OLDEST_VERSION.into(),
            cns_version: String::new(),
            cookie: None,
        };
        let lacks = |what: &str| unanswered(&name, Effect::Read, &format!("it names no {what}"));
        let instance = Xml::on(&Ref::new("ServiceInstance", "ServiceInstance"));
        let (content, _) = wire.send(call, &SERVICE_CONTENT, None, instance).await?;
        let part = |name: &str| content.reference(&format!("returnval/{name}")).ok_or_else(|| lacks(name));
        wire.version = content.text("returnval/about/apiVersion").ok_or_else(|| lacks("apiVersion"))?.into();
        wire.cns_version = wire.ask_cns_version(call).await?.unwrap_or_else(|| wire.version.clone());
        let (root, views, sessions) = (part("rootFolder")?, part("viewManager")?, part("sessionManager")?);
        let (collector, authorization) = (part("propertyCollector")?, part("authorizationManager")?);
        let (tasks, files, disks) =
            (part("taskManager")?, part("virtualDiskManager")?, part("vStorageObjectManager")?);

        let credentials =
            Xml::on(&sessions).text("userName", &server.user).text("password", server.password.expose());
        let logging_in = async { Ok(wire.send(call, &LOGIN, None, credentials).await?) };
        let (session, headers) = turnstile.pass(server, logging_in).await?;
        wire.cookie = Some(session_cookie(&headers).ok_or_else(|| lacks("session"))?);

        let rest = async {
            let places = ["Folder", "Datacenter", "ComputeResource", "HostSystem", "Datastore"];
            let key = session.text("returnval/key").ok_or_else(|| lacks("session"))?.into();
            let vms = wire.view(call, &views, &root, &["VirtualMachine"]).await?;
            Ok((key, vms, wire.view(call, &views, &root, &places).await?))
        };
        match rest.await {
            Ok((key, vms, inventory)) => Ok(Self {
                wire,
                key,
                sessions,
                collector,
                authorization,
                tasks,
                files,
                disks,
                vms,
                inventory,
            }),
            Err(error) => {
                wire.log_out(call, &sessions).await;
                Err(error)
            }
        }
    }
}

impl Wire {
    /// `path` may have a query.
    pub(super) fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    async fn view(&self, call: Call<'_>, manager: &Ref, root: &Ref, kinds: &[&str]) -> Result<Ref, Error> {
        let kinds = Xml::on(manager).refer("container", root).each(kinds, |xml, kind| xml.text("type", kind));
        let (reply, _) = self.send(call, &CREATE_VIEW, None, kinds.text("recursive", true)).await?;
        reply.reference("returnval").ok_or_else(|| unanswered(&self.name, Effect::Read, "it names no view"))
    }

    /// vCenter has only so many sessions for all its users. One that this misses ends once it has been idle.
    pub(super) async fn log_out(&self, call: Call<'_>, manager: &Ref) {
        _ = self.send(call, &LOGOUT, None, Xml::on(manager)).await;
    }

    async fn ask_cns_version(&self, call: Call<'_>) -> Result<Option<String>, Error> {
        let asking = async {
            let request = self.http.get(self.at("sdk/vsanServiceVersions.xml"));
            let answer = exchange(&self.name, Effect::Read, request).await?;
            match answer.status {
                StatusCode::OK | StatusCode::NOT_FOUND => Ok(answer.body),
                _ => Err(self.refusal(Effect::Read, &answer)),
            }
        };
        let versions = Element::parse(&call.send(&VERSIONS, asking).await?);
        Ok(versions.and_then(|versions| versions.text("namespace/version").map(Into::into)))
    }

    /// Returns the method's response. `mark` is the operation ID, which vCenter logs and may put on a task.
    pub(super) async fn send(
        &self,
        call: Call<'_>,
        method: &Method,
        mark: Option<&str>,
        arguments: Xml,
    ) -> Result<(Element, HeaderMap), Failure> {
        let (name, effect, mut fault) = (method.action.name, method.action.effect, None);
        let sending = async {
            let answer = exchange(&self.name, effect, self.request(method, mark, &arguments)).await?;
            match body_of(&answer.body) {
                Some(reply)
                    if answer.status.is_success() && reply.name.strip_suffix("Response") == Some(name) =>
                {
                    Ok((reply, answer.headers))
                }
                Some(reply) if reply.name == "Fault" => {
                    let fault = fault.insert(Box::new(Fault::of_reply(&reply)));
                    let error = fault.error(name);
                    let is_open = error.class == ErrorClass::Unavailable && !fault.ends_the_session();
                    Err(if is_open && effect == Effect::Change { error.uncertain() } else { error })
                }
                _ => Err(self.refusal(effect, &answer)),
            }
        };
        let outcome = call.send(&method.action, sending).await;
        outcome.map_err(|error| Failure { error, fault })
    }

    fn request(&self, method: &Method, mark: Option<&str>, arguments: &Xml) -> reqwest::RequestBuilder {
        let (path, namespace, version) = match method.service {
            Service::Vim => ("sdk", "vim25", &self.version),
            Service::VimForCns => ("sdk", "vsan", &self.cns_version),
            Service::Cns => ("vsanHealth", "vsan", &self.cns_version),
            Service::Policies => ("pbm", "pbm", &self.version),
        };
        let (name, cookie) = (method.action.name, self.cookie.as_ref().map(Password::expose));
        let header = Xml::new()
            .each(cookie.filter(|_| method.service == Service::Policies), |xml, id| {
                xml.text("vcSessionCookie", id)
            })
            .each(mark, |xml, mark| xml.text("operationID", mark));
        let envelope = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <Envelope xmlns=\"http://schemas.xmlsoap.org/soap/envelope/\" \
             xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\"><Header>{header}</Header>\
             <Body><{name} xmlns=\"urn:{namespace}\">{arguments}</{name}></Body></Envelope>"
        );
        let request = self.http.post(self.at(path)).header(CONTENT_TYPE, "text/xml; charset=utf-8");
        let request = request.header("SOAPAction", format!("urn:{namespace}/{version}")).body(envelope);
        match cookie {
            Some(id) => request.header(COOKIE, format!("{SESSION_COOKIE}=\"{id}\"")),
            None => request,
        }
    }

    /// For a reply that is neither a result nor a fault.
    pub(super) fn refusal(&self, effect: Effect, answer: &Answer) -> Error {
        let refused = |class| Error::new(class, format!("{} answered {}", self.name, answer.status));
        match answer.status {
            StatusCode::TOO_MANY_REQUESTS => {
                Error { retry_after: answer.retry_after(), ..refused(ErrorClass::Throttled) }
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => refused(ErrorClass::Denied),
            status => unanswered(&self.name, effect, &format!("{status}, with a body that cannot be read")),
        }
    }
}

fn body_of(bytes: &[u8]) -> Option<Element> {
    let body = Element::parse(bytes)?.children.into_iter().find(|part| part.name == "Body")?;
    body.children.into_iter().next()
}

fn session_cookie(headers: &HeaderMap) -> Option<Password> {
    headers.get_all(SET_COOKIE).iter().find_map(|cookie| {
        let value = cookie.to_str().ok()?.strip_prefix(SESSION_COOKIE)?.strip_prefix('=')?;
        Some(Password::new(value.split(';').next()?.trim_matches('"')))
    })
}
