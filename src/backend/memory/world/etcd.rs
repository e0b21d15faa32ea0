//! The membership of a stacked etcd, under the rules by which etcd guards its quorum.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Etcd {
    pub(crate) cluster_id: u64,
    pub(crate) members: Vec<Member>,
    /// There is one exactly while there is a quorum.
    pub(crate) leader: Option<u64>,
    pub(crate) term: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) id: u64,
    pub(crate) machine: String,
    pub(crate) address: std::net::Ipv4Addr,
    pub(crate) state: MemberState,
    /// As [`super::Machine::node`]. A member may outlast its machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) node: Option<String>,
}

impl Member {
    pub(crate) fn name(&self) -> &str {
        self.node.as_ref().unwrap_or(&self.machine)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum MemberState {
    /// Added and never started, so it has no name and no vote.
    Learner,
    Running,
    /// Its machine is gone or silent, and it still counts towards the quorum.
    Down,
}

/// The texts are etcd's, because clients match on them.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum EtcdError {
    #[error("etcdserver: member not found")]
    MemberNotFound,
    #[error("etcdserver: unhealthy cluster")]
    Unhealthy,
    #[error("etcdserver: too many learner members in cluster")]
    TooManyLearners,
    #[error("etcdserver: not leader")]
    NotLeader,
    #[error("etcdserver: bad leader transferee")]
    BadTransferee,
    #[error("etcdserver: server stopped")]
    Stopped,
}

impl Etcd {
    pub(super) fn founded_by(member: Member) -> Self {
        Self { cluster_id: rand::random(), leader: Some(member.id), members: vec![member], term: 1 }
    }

    pub(crate) fn is_running(&self, id: u64) -> bool {
        self.members.iter().any(|member| member.id == id && member.state == MemberState::Running)
    }

    pub(super) fn add_learner(&mut self, learner: Member) -> Result<(), EtcdError> {
        if self.count(MemberState::Down) > 0 {
            return Err(EtcdError::Unhealthy);
        }
        if self.count(MemberState::Learner) > 0 {
            return Err(EtcdError::TooManyLearners);
        }
        self.members.push(learner);
        Ok(())
    }

    pub(super) fn promote(&mut self, id: u64) -> Result<(), EtcdError> {
        if self.leader.is_none() {
            return Err(EtcdError::Unhealthy);
        }
        let learner = self.members.iter_mut().find(|member| member.id == id).ok_or(EtcdError::MemberNotFound)?;
        learner.state = MemberState::Running;
        Ok(())
    }

    /// Refuses to remove a running member if the rest would have no quorum.
    pub(super) fn remove(&mut self, id: u64) -> Result<Member, EtcdError> {
        let position = self.members.iter().position(|member| member.id == id).ok_or(EtcdError::MemberNotFound)?;
        let mut rest = self.clone();
        let member = rest.members.remove(position);
        if !self.has_quorum() || !rest.has_quorum() {
            return Err(EtcdError::Unhealthy);
        }
        *self = rest;
        self.elect();
        Ok(member)
    }

    /// `asked` is the member that got the request.
    pub(crate) fn move_leader(&mut self, asked: u64, target: u64) -> Result<(), EtcdError> {
        if self.leader != Some(asked) {
            return Err(EtcdError::NotLeader);
        }
        if !self.is_running(target) {
            return Err(EtcdError::BadTransferee);
        }
        self.leader = Some(target);
        self.term += 1;
        Ok(())
    }

    pub(super) fn stop(&mut self, id: u64) {
        for member in &mut self.members {
            if member.id == id && member.state == MemberState::Running {
                member.state = MemberState::Down;
            }
        }
        self.elect();
    }

    pub(super) fn resume(&mut self, id: u64) {
        for member in self.members.iter_mut().filter(|it| it.id == id && it.state == MemberState::Down) {
            member.state = MemberState::Running;
        }
        self.elect();
    }

    fn elect(&mut self) {
        if !self.has_quorum() {
            self.leader = None;
        } else if !self.leader.is_some_and(|leader| self.is_running(leader)) {
            self.leader = self.members.iter().find(|member| member.state == MemberState::Running).map(|next| next.id);
            self.term += 1;
        }
    }

    fn has_quorum(&self) -> bool {
        self.count(MemberState::Running) > self.count(MemberState::Down)
    }

    fn count(&self, state: MemberState) -> usize {
        self.members.iter().filter(|member| member.state == state).count()
    }
}

#[cfg(test)]
mod tests {
    use super::MemberState::{Down, Learner, Running};
    use super::*;

    fn member(id: u64, state: MemberState) -> Member {
        Member { id, machine: id.to_string(), address: std::net::Ipv4Addr::LOCALHOST, state, node: None }
    }

    fn etcd(states: &[MemberState]) -> Etcd {
        let members = (1..).zip(states).map(|(id, state)| member(id, *state)).collect();
        let mut etcd = Etcd { members, ..Etcd::default() };
        etcd.elect();
        etcd
    }

    #[test]
    fn a_member_is_removed_only_if_the_rest_keep_their_quorum() {
        for (states, removed, allowed) in [
            (vec![Running], 1, false),
            (vec![Running, Running], 1, true),
            (vec![Running, Learner], 2, true),
            (vec![Running, Running, Down], 3, true),
            (vec![Running, Running, Down], 1, false),
            (vec![Running, Down], 2, false),
        ] {
            assert_eq!(etcd(&states).remove(removed).is_ok(), allowed, "{states:?} without {removed}");
        }
    }

    #[test]
    fn a_learner_is_added_only_to_a_whole_cluster_with_no_other() {
        let add = |states| etcd(states).add_learner(member(9, Learner));
        assert_eq!(add(&[Running]), Ok(()));
        assert_eq!(add(&[Running, Learner]), Err(EtcdError::TooManyLearners));
        assert_eq!(add(&[Running, Running, Down]), Err(EtcdError::Unhealthy));
    }

    #[test]
    fn a_leader_is_elected_while_most_voters_run() {
        let mut etcd = etcd(&[Running, Running, Running, Learner]);
        etcd.stop(1);
        assert_eq!(etcd.leader, Some(2));
        etcd.stop(3);
        assert_eq!(etcd.leader, None);
    }

    #[test]
    fn only_the_leader_hands_over_and_only_to_a_running_voter() {
        let mut etcd = etcd(&[Running, Running, Learner]);
        assert_eq!(etcd.move_leader(2, 2), Err(EtcdError::NotLeader));
        assert_eq!(etcd.move_leader(1, 3), Err(EtcdError::BadTransferee));
        assert_eq!((etcd.move_leader(1, 2), etcd.leader), (Ok(()), Some(2)));
    }
}
