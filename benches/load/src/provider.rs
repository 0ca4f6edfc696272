//! Signs bodies as a provider does.

use std::io::Write;

use anyhow::Result;
use aws_lc_rs::hmac::{Context, HMAC_SHA256, Key};
use data_encoding::HEXLOWER;
use jiff::Timestamp;

pub const PROVIDER_SECRET: &str = "whsec_benchmark-provider";

#[derive(Clone, Copy)]
pub enum Provider {
    /// Its id is in a header.
    Github,
    /// Its id is in the body, and its signature is renewed on delivery.
    Stripe,
}

impl Provider {
    pub fn name(self) -> &'static str {
        match self {
            Self::Github => "github",
            Self::Stripe => "stripe",
        }
    }

    pub fn signer(self) -> Signer {
        Signer { provider: self, key: Key::new(HMAC_SHA256, PROVIDER_SECRET.as_bytes()) }
    }
}

pub struct Signer {
    provider: Provider,
    key: Key,
}

impl Signer {
    pub fn write_headers(&self, head: &mut Vec<u8>, body: [&[u8]; 2]) -> Result<()> {
        let sign = |prefix: &str| {
            let mut context = Context::with_key(&self.key);
            [prefix.as_bytes(), body[0], body[1]].iter().for_each(|piece| context.update(piece));
            HEXLOWER.encode(context.sign().as_ref())
        };
        match self.provider {
            Provider::Github => {
                let (id, signature) = (fastrand::u128(..), sign(""));
                write!(head, "x-github-event: push\r\nx-github-delivery: {id:032x}\r\n")?;
                write!(head, "x-hub-signature-256: sha256={signature}\r\n")?;
            }
            Provider::Stripe => {
                let now = Timestamp::now().as_second();
                write!(head, "stripe-signature: t={now},v1={}\r\n", sign(&format!("{now}.")))?;
            }
        }
        Ok(())
    }
}
