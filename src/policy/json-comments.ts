/** Each may run to the end of the text, so that one that is left open is not searched for again. */
const STRING_OR_COMMENT = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)/g;
const LAST_COMMA = /,(?=\s*[\]}])/g;

/**
 * JSON with spaces in the place of its comments, which YAML would take for part of the next key. Any other text comes
 * back as it is, since in YAML such marks are found in plain paths and URLs.
 */
export function withoutJsonComments(text: string): string {
  if (!/^\s*[{[/]/.test(text)) return text;
  const bare = text.replace(STRING_OR_COMMENT, (found) => (found.startsWith('"') ? found : found.replace(/./g, ' ')));
  return bare !== text && isJson(bare.replace(LAST_COMMA, '')) ? bare : text;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
