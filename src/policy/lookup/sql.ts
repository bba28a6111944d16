/** These match the kinds of string, a quoted name, and a plain name, which may hold a `$`. */
const QUOTED = String.raw`[Ee]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(?<tag>\$(?:[A-Za-z_]\w*)?\$).*?\k<tag>|[A-Za-z_][\w$]*`;
const COMMENT = String.raw`--[^\n]*|/\*.*?\*/`;
/** Whatever may hold a `$` is matched whole, so that the last group finds only real parameters. */
const TOKEN = new RegExp(String.raw`${QUOTED}|(?<comment>${COMMENT})|(?<parameter>\$\d+)`, 'gs');

export function parametersIn(sql: string): string[] {
  return [...sql.matchAll(TOKEN)].flatMap(({ groups }) => groups?.parameter ?? []);
}

/** Returns the query in parentheses, with `expression` in the place of its parameter. */
export function asSubquery(sql: string, expression: string): string {
  const replaced = sql.replace(TOKEN, (text, _tag, comment, parameter) =>
    parameter ? expression : comment ? ' ' : text,
  );
  return `(${replaced.replace(/[\s;]+$/, '')})`;
}
