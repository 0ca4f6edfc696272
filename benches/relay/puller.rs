//! Pull workers. Each takes a batch, acknowledges it, and enters it in the ledger.

use std::convert::Infallible;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::select_all;
use serde::Deserialize;
use serde_json::json;

use crate::flow::Flow;
use crate::relay::{MAIN, Relay};
use crate::wire::Message;

pub const BATCH: usize = 100;
pub const WORKERS: usize = 4;

pub fn config() -> String {
    format!("[destinations.{MAIN}]\npull = true\n")
}

#[derive(Deserialize)]
struct Leased {
    receipt: String,
    body_base64: String,
}

/// Runs the workers until it is dropped, or one fails.
pub async fn work(relay: &Relay, flow: &Flow) -> anyhow::Error {
    let workers = (0..WORKERS).map(|_| Box::pin(work_alone(relay, flow)));
    let (Err(error), ..) = select_all(workers).await;
    error.context("a pull worker failed")
}

async fn work_alone(relay: &Relay, flow: &Flow) -> Result<Infallible> {
    let mut client = relay.client().await?;
    let [pull, ack] = ["pull", "ack"].map(|action| format!("/destinations/{MAIN}/{action}"));
    let request = json!({"max": BATCH, "wait": "10s"}).to_string();
    loop {
        let read = |answer: &Message| Ok(serde_json::from_slice(answer.body)?);
        let batch: Vec<Leased> = client.call("POST", &pull, &request, read).await?;
        if batch.is_empty() {
            continue;
        }
        let receipts: Vec<_> = batch.iter().map(|leased| &leased.receipt).collect();
        client.call("POST", &ack, &json!({"receipts": receipts}).to_string(), |_| Ok(())).await?;
        for leased in batch {
            let number = flow.bodies.recognise(&BASE64_STANDARD.decode(leased.body_base64)?);
            flow.ledger.borrow_mut().received(number, None);
        }
    }
}
