"""The providers' own libraries as senders and receivers, for tests/relay/sdks.rs.

`sign` prints a signed request for each source. `verify` reads what the relay passed on.
"""

import json
import sys
import time
from base64 import b64encode
from datetime import datetime, timezone
from types import SimpleNamespace
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from discord_interactions import verify_key
from nacl.signing import SigningKey
from paddle_billing.Notifications import PaddleSignature, Secret, Verifier
from sendgrid.helpers.eventwebhook import EventWebhook
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook, WebhookAsymmetricSigner
from stripe import WebhookSignature
from twilio.request_validator import RequestValidator

SECRET = "whsec_c2lnbmluZy1rZXktb2YtdGhlLXRlc3Rz"
UNUSED = "whsec_YW5vdGhlci1rZXktb2YtdGhlLXRlc3Rz"
BODY = '{"id": "evt_1",  "type": "café.paid"}\r\n'
FORM = "To=%2B15550100&Body=a+b%20c&Empty="
URL = "https://hooks.example.com/in/"
SENDGRID = "x-twilio-email-event-webhook-"

slack = SignatureVerifier(SECRET)
twilio = RequestValidator(SECRET)
discord_key = SigningKey(bytes(range(32)))
discord_public = bytes(discord_key.verify_key).hex()
sendgrid_key = ec.derive_private_key(17, ec.SECP256R1())
sendgrid_public = b64encode(
    sendgrid_key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
).decode()


def fields(form):
    return dict(parse_qsl(form, keep_blank_values=True))


def sign():
    # Older than any library accepts, so only a renewed signature passes `verify`.
    then = str(int(time.time()) - 1800)
    date = datetime.fromtimestamp(int(then), timezone.utc)

    def case(name, headers, secrets=(UNUSED, SECRET), more="", body=BODY, query=""):
        provider = name.split("-")[0]
        config = f"verify = '{provider}'\nsecrets = {list(secrets)}\n{more}\n"
        if provider != "twilio":
            config += "tolerance = '1h'\n"
        return {"name": name, "config": config, "headers": headers, "body": body, "query": query}

    def standard(signature, family="webhook"):
        values = {"id": "m1", "timestamp": then, "signature": signature}
        return {f"{family}-{name}": value for name, value in values.items()}

    v1 = Webhook(SECRET).sign("m1", date, BODY)
    v2a = WebhookAsymmetricSigner("whsk_" + b64encode(bytes(range(32))).decode())
    v2a_public = "whpk_" + b64encode(bytes(discord_key.verify_key)).decode()
    v0 = slack.generate_signature(timestamp=then, body=BODY)
    stripe = WebhookSignature.generate_signature_header(BODY, SECRET, int(then))
    h1 = PaddleSignature.calculate_hmac(SECRET, f"{then}:{BODY}".encode()).hexdigest()
    hashed = "?bodySHA256=" + twilio.compute_hash(BODY)
    timed = (then + BODY).encode()
    ecdsa = b64encode(sendgrid_key.sign(timed, ec.ECDSA(hashes.SHA256()))).decode()
    ed25519 = discord_key.sign(timed).signature.hex()
    form_headers = {
        "content-type": "application/x-www-form-urlencoded",
        "x-twilio-signature": twilio.compute_signature(URL + "twilio?a=1", fields(FORM)),
    }
    return [
        case("standard", standard(v1)),
        case("standard-svix", standard(v1, "svix")),
        case(
            "standard-v2a",
            standard(v2a.sign("ep_1", "m1", date, BODY)),
            [v2a_public],
            "endpoint_id = 'ep_1'",
        ),
        case("gitlab", standard(v1)),
        case("stripe", {"stripe-signature": stripe}),
        case("slack", {"x-slack-request-timestamp": then, "x-slack-signature": v0}),
        # Zoom has no library that signs, and its scheme is Slack's.
        case("zoom", {"x-zm-request-timestamp": then, "x-zm-signature": v0}),
        case("paddle", {"paddle-signature": f"ts={then};h1={h1}"}),
        case("twilio", form_headers, body=FORM, query="?a=1"),
        case(
            "twilio-json",
            {"x-twilio-signature": twilio.compute_signature(URL + "twilio-json" + hashed, {})},
            query=hashed,
        ),
        case(
            "discord",
            {"x-signature-timestamp": then, "x-signature-ed25519": ed25519},
            [discord_public],
        ),
        case(
            "sendgrid",
            {SENDGRID + "timestamp": then, SENDGRID + "signature": ecdsa},
            [sendgrid_public],
        ),
    ]


def passes(name, headers, body):
    Webhook(SECRET).verify(body, headers, json_parse=False)
    match name:
        case "standard" | "standard-svix" | "standard-v2a" | "gitlab":
            return not any(header.startswith("svix-") for header in headers)
        case "stripe":
            WebhookSignature.verify_header(body, headers["stripe-signature"], SECRET, 300)
            return True
        case "slack":
            return slack.is_valid_request(body, headers)
        case "zoom":
            then, signature = headers["x-zm-request-timestamp"], headers["x-zm-signature"]
            return slack.is_valid(body, then, signature)
        case "paddle":
            signed = {"Paddle-Signature": headers["paddle-signature"]}
            request = SimpleNamespace(headers=signed, body=body.encode())
            return Verifier(300).verify(request, Secret(SECRET))
        case "twilio":
            return twilio.validate(URL + "twilio?a=1", fields(body), headers["x-twilio-signature"])
        case "twilio-json":
            url = f"{URL}{name}?bodySHA256={twilio.compute_hash(BODY)}"
            return twilio.validate(url, body, headers["x-twilio-signature"])
        case "discord":
            then, signature = headers["x-signature-timestamp"], headers["x-signature-ed25519"]
            return verify_key(body.encode(), signature, then, discord_public)
        case "sendgrid":
            then, signature = headers[SENDGRID + "timestamp"], headers[SENDGRID + "signature"]
            return EventWebhook(sendgrid_public).verify_signature(body, signature, then)
    return False


def verify():
    return [seen["name"] for seen in json.load(sys.stdin.buffer) if passes(**seen)]


if __name__ == "__main__":
    print(json.dumps({"sign": sign, "verify": verify}[sys.argv[1]]()))
