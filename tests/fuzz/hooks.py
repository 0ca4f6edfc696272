"""What Schemathesis needs to know beyond /openapi.json."""

import re

import schemathesis
from schemathesis.openapi.checks import RejectedPositiveData, UseAfterFree

# Refusals that the description cannot foresee.
BEYOND_SCHEMA = re.compile(
    "|".join(
        [
            # They depend on what the relay holds.
            "one from a Link header|unknown source|idempotency key came with another body",
            "does not belong to this `tenant`|not a public address|set `server.public_url`",
            # A duration's length is a sum, and a time must be one that exists.
            "expected a (duration|rate|time)|must be at least `",
            # Languages and encodings of their own.
            r"^`(filter|success|template|id|type|tenant|key)`: .*(column|line|expression)",
            r"^`(tls|secrets?|hmac\.(signed|prefix))\b|expected a URL",
            # A schema counts characters, and knows no letter case.
            r"1 to \d+ bytes|the relay's to set|given twice",
            # It joins a header to the body.
            "Idempotency-Key header",
            # The schema does say so, but a name that a link takes from a list is not checked.
            "`url_` are reserved",
        ]
    )
)
# Whether a patch leaves a whole definition depends on the one that is stored.
AT_ODDS_WITH_STORED = re.compile("needs `|add `|missing field|not both|remove|are for|has no")


@schemathesis.hook
def filter_failure(context, failure, case, response):
    if isinstance(failure, UseAfterFree):
        # An erased message and a cancelled job stay on record.
        return not case.path.startswith(("/messages/", "/jobs/"))
    if isinstance(failure, RejectedPositiveData):
        why = response.json()["error"]
        is_partial = case.method == "PATCH" and AT_ODDS_WITH_STORED.search(why)
        return not (is_partial or BEYOND_SCHEMA.search(why))
    return True


@schemathesis.hook
def before_call(context, case, kwargs):
    """Shortens a long poll that is valid, and leaves alone one that is not."""
    if case.path.endswith("/pull") and isinstance(case.body, dict):
        wait = case.body.get("wait")
        if wait == "15s" or (type(wait) in (int, float) and 0 <= wait <= 300):
            case.body["wait"] = "1ms"
