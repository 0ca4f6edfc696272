//! Keeps a tenant's token to that tenant's things. Every route that names a thing in its path is
//! checked here, and one that this file does not know is refused. Lists are narrowed by `List`.

use http::Method;

use crate::ingest::{Code, Rejection};
use crate::model::DeliveryId;
use crate::relay::{Caller, Relay};

pub async fn check(
    relay: &Relay,
    caller: &Caller,
    method: &Method,
    path: &str,
) -> Result<(), Rejection> {
    let mut segments = path.split('/').skip(1);
    let (Some(_), Some(kind), Some(name)) = (&caller.tenant, segments.next(), segments.next())
    else {
        return Ok(());
    };
    let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
    // The same answer whether the thing is another's or does not exist.
    let missing = || Code::NOT_FOUND.because(format!("there is no {name:?} under /{kind}"));
    let owner = match kind {
        // Whether a name is free is for the definition to find out, under its lock.
        "destinations" | "sources" if method == Method::PUT && segments.next().is_none() => {
            return Ok(());
        }
        "destinations" => {
            relay.destination(&name, false).await.map(|destination| destination.tenant)
        }
        "sources" => relay.source(&name).map(|source| source.owner),
        "tokens" => relay.token(&name).map(|token| token.tenant.as_deref().map(Into::into)),
        "jobs" => relay.job(&name).map(|job| job.tenant),
        "messages" => relay.tenant_of(name.parse().map_err(|_| missing())?).await,
        "deliveries" | "dead-letters" => {
            relay.tenant_of(name.parse::<DeliveryId>().map_err(|_| missing())?.message).await
        }
        _ => return Err(missing()),
    };
    match owner {
        Ok(owner) if caller.sees(owner.as_deref()) => Ok(()),
        Err(rejection) if rejection.code != Code::NOT_FOUND => Err(rejection),
        _ => Err(missing()),
    }
}
