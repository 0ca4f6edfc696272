import { ApiError, get } from "./lib/api.js";
import { poll } from "./lib/poll.js";
import { session, signOut } from "./lib/session.js";
import { restoreTheme } from "./lib/theme.js";
import { notice } from "./ui/widgets.js";
import { shell } from "./views/shell.js";
import { signIn } from "./views/sign-in.js";

restoreTheme();

// The relay may still be replaying its log, so ask until it says who is calling.
const asking = new AbortController();
poll(asking.signal, 1000, async () => {
  try {
    session.caller = await get("whoami");
    asking.abort();
    shell();
  } catch (error) {
    if (error instanceof ApiError && [401, 403].includes(error.status)) {
      asking.abort();
      if (session.token) signOut();
      else signIn();
    } else {
      document.body.replaceChildren(notice("warn", `Waiting for the relay. ${error}`));
    }
  }
});
