import { sha256 } from '#crypto';
import type { ConfigField } from '../field.js';
import { fieldsOf, readYaml, type SourceFile } from '../source.js';
import { concat, DeferredText, variable } from '../text-value.js';

const TEMPLATE = /\$\{\{-?\s*env\s+\\?"(\w+)\\?"[^{}\n]*\}\}/g;
const VAULT = /^\{vault:\/\/(?:env\/([a-z][\w-]*)|.*)\}$/i;

/** Reads a Kong file, and turns decK's `${{ env "NAME" }}` and Kong's `{vault://env/name}` into variables. */
export function readDocuments(source: SourceFile): ConfigField[] {
  // decK fills in templates before it parses, so they need not be valid YAML. Each is swapped for a marker made from
  // the file's digest, which cannot already occur in the file.
  const mark = `deck${sha256(source.text, 'hex').slice(0, 16)}`;
  const marked = new RegExp(`${mark}(\\w+?)${mark}`);
  const { documents, locate } = readYaml({ ...source, text: source.text.replace(TEMPLATE, `${mark}$1${mark}`) });

  const interpret = (value: unknown): unknown => {
    if (typeof value !== 'string') return value;
    const [vault, name] = VAULT.exec(value) ?? [];
    if (name !== undefined) return variable(value, name.replaceAll('-', '_').toUpperCase());
    if (vault !== undefined) return new DeferredText(value, 'put the value itself in its place');
    if (!value.includes(mark)) return value;
    return concat(
      ...value
        .split(marked)
        .map((part, index) =>
          index % 2 === 0 ? part : variable(`\${{ env "${part}" }}`, part, undefined, source.env[part]),
        ),
    );
  };
  return fieldsOf({ ...source, locate, interpret }, documents);
}
