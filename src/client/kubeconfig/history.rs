//! Which context was the current one before each of capdock's.
//!
//! The contexts form a chain that begins at `current-context`, so clusters may go in any order.

use serde_json::{Value, json};

use super::entries::{Kubeconfig, put};

const EXTENSION: &str = "capdock/previous-context";
const VERSION: u32 = 1;

impl Kubeconfig {
    /// Makes a context the current one, and notes in it which one was.
    pub(super) fn enter(&mut self, name: &str) {
        if self.current() == name {
            return;
        }
        self.leave(name);
        let previous = self.current().to_owned();
        if let Some(context) = self.contexts_mut().find(|context| context["name"] == name) {
            set_previous(context, &previous);
        }
        self.switch_to(name);
    }

    /// Takes a context out of the chain: whatever led to it leads to the one before it.
    pub(super) fn leave(&mut self, name: &str) {
        let own = self.contexts_mut().find(|context| context["name"] == name);
        let previous = own.and_then(|context| previous(context)).unwrap_or_default().to_owned();
        for later in self.contexts_mut().filter(|context| self::previous(context) == Some(name)) {
            set_previous(later, &previous);
        }
        if self.current() == name {
            self.switch_to(&previous);
        }
    }
}

fn previous(context: &Value) -> Option<&str> {
    let ours = context["context"]["extensions"].as_array()?.iter().find(|it| it["name"] == EXTENSION)?;
    ours["extension"]["context"].as_str().filter(|_| ours["extension"]["version"] == VERSION)
}

fn set_previous(context: &mut Value, previous: &str) {
    let extension = json!({"name": EXTENSION, "extension": {"version": VERSION, "context": previous}});
    put(&mut context["context"]["extensions"], extension);
}
