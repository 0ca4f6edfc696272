//! Signing what is sent and verifying what comes in. Pure: no I/O and no clock.

mod signer;
mod token;
mod verifier;

pub use signer::{ReadySigner, Signer, SigningKey};
pub use token::{Token, bearer};
pub use verifier::Verifier;

fn random_bytes() -> [u8; 32] {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system supplies random bytes");
    bytes
}
