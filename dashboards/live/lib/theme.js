const KEY = "hookwal-theme";
const root = document.documentElement;

export function restoreTheme() {
  root.dataset.theme = localStorage.getItem(KEY) ?? "system";
}

/** A choice that agrees with the system goes back to following it. */
export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = system === "dark" ? "light" : "dark";
  localStorage.setItem(KEY, root.dataset.theme === other ? "system" : other);
  restoreTheme();
}
