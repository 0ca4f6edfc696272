const TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;
const DEEPEST_INDENT = 32;

/**
 * Indents JSON token by token. Parsing it would round large numbers and drop repeated keys.
 * @param {string} text
 * @returns {{kind: string, text: string}[] | null} Null if it is not JSON.
 */
export function layOutJson(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  return (text.match(TOKEN) ?? []).map((token, index, tokens) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return { kind: "", text: token + line() };
    }
    if (token === "}" || token === "]") {
      depth -= 1;
      return { kind: "", text: line() + token };
    }
    if (token === ",") return { kind: "", text: token + line() };
    if (token === ":") return { kind: "", text: ": " };
    if (tokens[index + 1] === ":") return { kind: "key", text: token };
    return { kind: token.startsWith('"') ? "string" : "literal", text: token };
  });
}
