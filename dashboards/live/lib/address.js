// All that picks a view is in the fragment, as `#/messages/ID?status=failed`, so any can be linked.

/** @param {string} route @param {Record<string, string | null | undefined>} query */
export function address(route, query = {}) {
  const search = new URLSearchParams();
  for (const [key, value] of Object.entries(query)) if (value) search.set(key, value);
  return `#/${route}${search.size ? `?${search}` : ""}`;
}

/** @type {(...to: Parameters<typeof address>) => void} */
export const go = (route, query) => {
  location.hash = address(route, query);
};

export function currentAddress() {
  const [, section = "", name = "", search = ""] =
    location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  return {
    section,
    // Unlike `decodeURIComponent`, this takes a mangled escape as it stands.
    name: new URLSearchParams(`name=${name}`).get("name") ?? "",
    query: Object.fromEntries(new URLSearchParams(search)),
  };
}
