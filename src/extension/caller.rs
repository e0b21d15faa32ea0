//! Calling the handlers that serve one namespace.

use std::fmt;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Api, ListParams};
use serde::Deserialize;
use serde_json::{Value, json};

use super::hooks::{API_VERSION, Question};
use super::memory::{ANSWER_LIFE, Fingerprint};
use super::roster::{Handler, Roster};
use super::transport::{self, Reply, Status};
use super::{Error, Extensions, after_colon};
use crate::api::common::StringMap;
use crate::api::extension::{ExtensionConfig, FailurePolicy};
use crate::runtime::{self, Pass, Result};

/// However long a handler asks us to stay away, it is asked again after this.
const LONGEST_RETRY: Duration = Duration::from_secs(600);

pub(crate) struct Caller<'a> {
    management: kube::Client,
    pub(super) roster: Roster,
    remembered: Extensions,
    pass: Option<&'a Pass>,
}

/// A hook has not passed yet. The pass is woken when it is time to call again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blocked {
    pub(crate) hook: &'static str,
    pub(crate) message: String,
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} hook is blocking{}", self.hook, after_colon(&self.message))
    }
}

impl Extensions {
    /// For the namespace of the pass. It reads only caches.
    pub(crate) async fn of<'a>(&self, pass: &'a Pass) -> Result<Caller<'a>> {
        let everywhere = pass.within("");
        let configs = everywhere.list::<ExtensionConfig>().await?;
        let namespace = if configs.is_empty() { None } else { everywhere.get::<Namespace>(pass.namespace()).await? };
        let roster = Roster::new(configs, pass.namespace(), namespace.and_then(|it| it.metadata.labels));
        Ok(Caller { management: pass.client(), roster, remembered: self.clone(), pass: Some(pass) })
    }
}

impl Caller<'static> {
    /// For a command, which has neither a pass nor caches.
    pub(crate) async fn direct(management: kube::Client, namespace: &str) -> Result<Self> {
        let configs = Api::<ExtensionConfig>::all(management.clone()).list(&ListParams::default()).await;
        let configs = configs.map_err(|cause| runtime::Error::api("list extensionconfigs", cause))?;
        let found = Api::<Namespace>::all(management.clone()).get_opt(namespace).await;
        let found = found.map_err(|cause| runtime::Error::api(format!("read Namespace {namespace}"), cause))?;
        let roster = Roster::new(configs.items, namespace, found.and_then(|it| it.metadata.labels));
        Ok(Self { management, roster, remembered: Extensions::default(), pass: None })
    }
}

impl Caller<'_> {
    /// Asks one handler. `settings` win over those of its ExtensionConfig.
    pub(crate) async fn ask<Q: Question>(
        &self,
        handler: &str,
        question: &Q,
        settings: &StringMap,
    ) -> Result<Q::Answer> {
        let request = serde_json::to_value(question).map_err(runtime::Error::other)?;
        let answer = self.ask_json(Q::HOOK, handler, request, settings).await?;
        Ok(Q::Answer::deserialize(answer).map_err(|fault| unusable(Q::HOOK, handler, fault))?)
    }

    /// The same, without types. A call that its failure policy forgives gives an empty object.
    pub(crate) async fn ask_json(
        &self,
        hook: &str,
        handler: &str,
        request: Value,
        settings: &StringMap,
    ) -> Result<Value> {
        let handler = self.roster.find(hook, handler)?;
        let call = Fingerprint::of(json!([handler.identity(), request, settings]));
        if let Some((answer, _)) = self.remembered.answers.recall(&call) {
            return Ok(answer);
        }
        let Some(reply) = self.call(handler, request, settings).await? else { return Ok(json!({})) };
        let answer = Value::Object(reply.rest);
        self.remembered.answers.keep(call, answer.clone(), ANSWER_LIFE);
        Ok(answer)
    }

    /// Calls every handler of a hook that can block, unless they have blocked this very request and their time is not up.
    pub(super) async fn seek_leave(&self, hook: &'static str, request: Value) -> Result<Option<Blocked>> {
        let handlers: Vec<_> = self.roster.handlers(hook).into_iter().map(Handler::identity).collect();
        let call = Fingerprint::of(json!([handlers, request]));
        let mut block = self.remembered.blocks.recall(&call);
        if block.is_none() {
            block = block_of(hook, &self.call_all(hook, &request).await?);
            if let Some((blocked, retry_after)) = block.clone() {
                self.remembered.blocks.keep(call, blocked, retry_after);
            }
        }
        if let (Some((_, retry_after)), Some(pass)) = (&block, self.pass) {
            pass.wake_after(*retry_after);
        }
        Ok(block.map(|(blocked, _)| blocked))
    }

    /// One after the other, as handlers may rely on, up to the first that fails.
    pub(super) async fn call_all(&self, hook: &str, request: &Value) -> Result<Vec<Reply>> {
        let mut replies = Vec::new();
        for handler in self.roster.handlers(hook) {
            replies.extend(self.call(handler, request.clone(), &StringMap::new()).await?);
        }
        Ok(replies)
    }

    /// `None` if there was no reply, and the failure policy forgives that.
    async fn call(&self, handler: Handler<'_>, mut request: Value, settings: &StringMap) -> Result<Option<Reply>> {
        let (hook, name) = (handler.hook().to_owned(), handler.name().to_owned());
        let (spec, path, timeout) = (&handler.config.spec, handler.path(), handler.timeout());
        let mut all_settings = spec.settings.clone();
        all_settings.extend(settings.clone());
        let envelope = json!({"apiVersion": API_VERSION, "kind": format!("{hook}Request"), "settings": all_settings});
        json_patch::merge(&mut request, &envelope);

        // Boxed, or every pass that might call an extension would carry a TLS session's worth of state.
        let post = Box::pin(transport::post(&self.management, &spec.client_config, &path, &request, timeout));
        let outcome = match self.pass {
            Some(pass) => pass.outside_within(timeout * 2, "call an extension", post).await?,
            None => post.await,
        };
        match outcome {
            Ok(reply) if reply.status == Status::Success => Ok(Some(reply)),
            Ok(reply) => Err(Error::Failure { hook, handler: name, message: reply.message }.into()),
            Err(cause) if handler.listed.failure_policy == Some(FailurePolicy::Ignore) => {
                if let Some(pass) = self.pass {
                    pass.warn("ExtensionIgnored", format!("Going on without the {hook} handler {name}: {cause}"));
                }
                Ok(None)
            }
            Err(cause) => Err(Error::Unanswered { hook, handler: name, cause }.into()),
        }
    }
}

pub(super) fn unusable(hook: &str, handler: &str, fault: impl fmt::Display) -> Error {
    Error::Unusable { hook: hook.to_owned(), handler: handler.to_owned(), fault: fault.to_string() }
}

/// The messages of all that block, and the soonest time at which one wants to be asked again.
fn block_of(hook: &'static str, replies: &[Reply]) -> Option<(Blocked, Duration)> {
    let blocking = || replies.iter().filter(|reply| reply.retry_after_seconds != 0);
    let seconds = blocking().map(|reply| reply.retry_after_seconds.max(1).unsigned_abs()).min()?;
    let messages: Vec<_> = blocking().map(|reply| reply.message.as_str()).filter(|text| !text.is_empty()).collect();
    Some((Blocked { hook, message: messages.join(", ") }, LONGEST_RETRY.min(Duration::from_secs(seconds.into()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn among_handlers_that_block_the_lowest_retry_wins() {
        let block = |replies: &[(i32, &str)]| {
            let reply = |&(retry_after_seconds, message): &(i32, &str)| Reply {
                retry_after_seconds,
                message: message.to_owned(),
                ..Reply::default()
            };
            block_of("Gate", &Vec::from_iter(replies.iter().map(reply)))
                .map(|(it, after)| (it.to_string(), after.as_secs()))
        };

        assert_eq!(block(&[]), None);
        assert_eq!(block(&[(0, "fine")]), None);
        assert_eq!(block(&[(9, "a"), (0, "fine"), (4, "b")]), Some(("Gate hook is blocking: a, b".into(), 4)));
        assert_eq!(block(&[(-5, "")]), Some(("Gate hook is blocking".into(), 1)));
        assert_eq!(block(&[(i32::MAX, "")]), Some(("Gate hook is blocking".into(), 600)));
    }
}
