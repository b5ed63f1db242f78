use sandlot_control::Decision;
use sandlot_core::LeaseState::*;

use super::*;

pub fn decision(lease: &LeaseView, approve: bool) -> Decision {
    Decision { proposal: lease.proposal.clone().unwrap().id, approve, reason: String::new() }
}

#[tokio::test]
async fn two_approvers_at_once_give_one_decision() {
    for world in worlds().await {
        let lease = world.ask("ada", request("big", "1h", 101)).await.unwrap();
        world.settle().await;
        assert_eq!((lease.state, world.told(EventKind::ApprovalWanted)), (Pending, vec!["dee eve".into()]));
        refused(
            world.control.decide(&world.person("cy").await, &lease.id, decision(&lease, true)).await,
            "Only the team's approvers",
        );

        let (dee, eve, other) =
            (world.person("dee").await, world.person("eve").await, world.process(world.second_store().await));
        let (yes, no) = tokio::join!(
            world.control.decide(&dee, &lease.id, decision(&lease, true)),
            other.decide(&eve, &lease.id, decision(&lease, false))
        );
        assert_ne!(yes.is_ok(), no.is_ok());
        world.settle().await;
        world.expect(&lease, if yes.is_ok() { Active } else { Rejected }).await;
    }
}

#[tokio::test]
async fn nobody_approves_their_own_request_even_by_handing_it_over() {
    for world in worlds().await {
        let dee = world.person("dee").await;
        let lease =
            world.ask("dee", LeaseRequest { team: Some("payments".into()), ..request("big", "9h", 5) }).await.unwrap();
        refused(world.control.decide(&dee, &lease.id, decision(&lease, true)).await, "their own");
        world.control.hand_over(&dee, &lease.id, " Ada@Example.com").await.unwrap();
        refused(world.control.decide(&dee, &lease.id, decision(&lease, true)).await, "their own");
        world.pass("2h").await;
        assert!(world.expect(&lease, Rejected).await.status.contains("Nobody answered"));
    }
}

#[tokio::test]
async fn extensions_and_raises_count_toward_the_threshold() {
    for world in worlds().await {
        let (ada, dee, lease) =
            (world.person("ada").await, world.person("dee").await, world.active("ada", request("big", "5h", 60)).await);
        assert_eq!(world.control.extend(&ada, &lease.id, longer("3h"), None).await.unwrap().proposal, None);
        let read = world.control.extend(&ada, &lease.id, longer("1h"), None).await.unwrap();
        let swapped = world.control.extend(&ada, &lease.id, richer(900), None).await.unwrap();
        assert_eq!((swapped.duration, swapped.budget), (span("8h"), Money::dollars(60)));

        refused(world.control.decide(&dee, &lease.id, decision(&read, true)).await, "changed");
        assert_eq!(world.control.approvals(&dee).await.unwrap().len(), 1);
        world.control.decide(&dee, &lease.id, decision(&swapped, true)).await.unwrap();
        world.settle().await;
        assert_eq!(world.plot(&lease).budget, Some(Money::dollars(900)));
    }
}
