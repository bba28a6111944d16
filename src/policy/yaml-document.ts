import { Composer, type CST, type Document, Lexer, type LineCounter, Parser, type YAMLError } from 'yaml';

/** The parser needs some hundreds of bytes for each token, so a file's size alone does not bound its memory. */
const MAX_TOKENS = 6_000_000;
const MAX_DEPTH = 64;
const MAX_STRAY_TOKENS = 50;

/** The first line may be indented, as in a Markdown list. Any other indented fence may be part of a text. */
const FENCE = /(?<=^\s{0,80}|\n)(?:```|~~~)/;
const NO_BREAK_SPACE = /(?<=^|[ :-])\u00a0/m;

export interface YamlSyntaxError {
  readonly offset: number;
  readonly message: string;
}

const TOO_MANY_TOKENS: YamlSyntaxError = {
  offset: 0,
  message: `The file has more than ${MAX_TOKENS.toLocaleString('en')} YAML tokens`,
};

/**
 * Returns the documents in `text`, with every scalar as a string, and any syntax errors. Only another program's file
 * may have tags or several documents.
 */
export function parseYaml(
  text: string,
  lines: LineCounter,
  isThirdParty: boolean,
): { documents: Document[]; syntaxErrors: YamlSyntaxError[] } {
  lines.addNewLine(0);
  const tokens = hasTooManyTokens(text) ? TOO_MANY_TOKENS : readTokens(text, lines);
  if (!Array.isArray(tokens)) return { documents: [], syntaxErrors: [tokens] };
  // Each field knows its own type, so YAML must not guess: the API key 0123 is not a number, and the tier `no` is not a
  // boolean. The library's check for repeated keys takes quadratic time, so the caller does that check.
  const documents = [...new Composer({ schema: 'failsafe', uniqueKeys: false }).compose(tokens, true, text.length)];
  const second = isThirdParty ? undefined : documents[1];
  const errors = (isThirdParty ? documents : documents.slice(0, 1)).flatMap(({ errors, warnings }) => [
    ...errors,
    ...warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED' && !isThirdParty),
  ]);
  const syntaxErrors = errors.map((error) => ({ offset: error.pos[0], message: explain(error, text) }));
  if (second !== undefined) {
    syntaxErrors.push({
      offset: second.range[0],
      message: 'A second YAML document starts here: a policy is one document',
    });
  }
  return { documents, syntaxErrors: likelyCauses(text, errors, syntaxErrors) };
}

function hasTooManyTokens(text: string): boolean {
  let count = 0;
  for (const _lexeme of new Lexer().lex(text)) if (++count > MAX_TOKENS) return true;
  return false;
}

/** Feeds the parser one token at a time, in order to stop as soon as the text is too deep or is clearly not YAML. */
function readTokens(text: string, lines: LineCounter): CST.Token[] | YamlSyntaxError {
  const parser = new Parser(lines.addNewLine);
  const tokens: CST.Token[] = [];
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) tokens.push(token);
    // The parser's stack also holds the document and the current scalar.
    if (parser.stack.length > MAX_DEPTH + 2) {
      return { offset: parser.offset, message: `This is nested more than ${MAX_DEPTH} deep` };
    }
    if (tokens.length > MAX_STRAY_TOKENS && tokens.at(-1)?.type === 'error') break;
  }
  return [...tokens, ...parser.end()];
}

/** A fence, a tab or a no-break space confuses the parser, whose many errors would bury the cause or not name it. */
function likelyCauses(text: string, errors: readonly YAMLError[], all: YamlSyntaxError[]): YamlSyntaxError[] {
  const noBreakSpace = (offset: number): YamlSyntaxError[] =>
    offset < 0 ? [] : [{ offset, message: 'This is a no-break space: use a plain one' }];
  // Lines that are indented with no-break spaces can be valid YAML, in which nothing is nested.
  if (all.length === 0) return noBreakSpace(text.search(/(?<=^|\n)\u00a0[\u00a0 ]*[^\s#]/));
  const fence = text.search(FENCE);
  if (fence >= 0)
    return [{ offset: fence, message: 'This is a Markdown fence: remove it, and the one that matches it' }];
  const tab = errors.find(({ code }) => code === 'TAB_AS_INDENT');
  if (tab !== undefined) return [{ offset: tab.pos[0], message: 'Tabs cannot indent YAML: use spaces, on every line' }];
  return [...noBreakSpace(text.search(NO_BREAK_SPACE)), ...all];
}

/** Rewords the library's messages, several of which quote the faulty text, which may be a credential. */
function explain({ code, message, pos }: YAMLError, text: string): string {
  if (code === 'TAG_RESOLVE_FAILED') return 'A policy has no tags: put text that starts with ! in quotes';
  if (text.startsWith('${', pos[0] - 1)) return 'Inside [ ] or { }, a variable needs quotes: "${NAME}"';
  if (code === 'BAD_DQ_ESCAPE') return 'Invalid escape sequence: put text that has a \\ in single quotes';
  if (code === 'BAD_DIRECTIVE') return 'This is not a YAML directive: put text that starts with % in quotes';
  if (message.startsWith('Block scalar header')) return 'Put text that starts with | or > in quotes';
  return message.replace(/: ".*"$|(?<=^Not a YAML token): .*/s, '');
}
