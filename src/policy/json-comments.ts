/** A string or comment may run to the end of the text, so that an unclosed one is not scanned again and again. */
const STRING_OR_COMMENT = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|\/\/[^\r\n]*|\/\*[\s\S]*?(?:\*\/|$)/g;
const LAST_COMMA = /,(?=\s*[\]}])/g;

/**
 * Replaces the comments in JSON by spaces, since YAML would take them for part of the next key. Any other text is
 * returned unchanged, because in YAML the same characters occur in unquoted paths and URLs.
 */
export function withoutJsonComments(text: string): string {
  if (!/^\s*[{[/]/.test(text)) return text;
  const bare = text.replace(STRING_OR_COMMENT, (found) =>
    found.startsWith('"') ? found : found.replace(/[^\r\n]/g, ' '),
  );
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
