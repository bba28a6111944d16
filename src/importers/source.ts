import type { Environment } from '../policy/variables.js';
import { YamlSource } from '../policy/yaml-source.js';
import { showName } from '../rules/schema/problems.js';
import { ConfigField, type FieldSource } from './field.js';
import type { ImportNotes } from './notes.js';

export interface SourceFile {
  readonly file: string;
  readonly text: string;
  readonly env: Environment;
  readonly notes: ImportNotes;
}

/** Parses a YAML or JSON file. `locate` finds the line of a path whose first step is the index of a document. */
export function readYaml({ file, text, notes }: SourceFile): { documents: unknown[]; locate: FieldSource['locate'] } {
  const yaml = new YamlSource(text, file, undefined);
  const locate: FieldSource['locate'] = ([document, ...path]) =>
    yaml.locate({ path, message: '', document: Number(document ?? 0) });
  for (const problem of yaml.problems) {
    const repeated = `${showName(String(problem.path.at(-1)))} is given twice: only the last is read.`;
    notes.add(
      yaml.locate(problem).line,
      problem.message.includes(' is given twice') ? repeated : `${problem.message}.`,
    );
  }
  return { documents: yaml.documents, locate };
}

/** Returns a field for each document that is not empty. */
export function fieldsOf(source: FieldSource, documents: readonly unknown[]): ConfigField[] {
  return new ConfigField(source, documents).list();
}
