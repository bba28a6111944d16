import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, it } from 'vitest';

const FIXTURES = ['types.fixture.ts', '../grpc/types.fixture.ts'];

it.each(FIXTURES)('compiles every right use in %s, and none of the wrong ones', (file) => {
  const fixture = fileURLToPath(new URL(file, import.meta.url));
  const program = ts.createProgram([fixture], {
    strict: true,
    noEmit: true,
    target: ts.ScriptTarget.ES2023,
    module: ts.ModuleKind.NodeNext,
    lib: ['lib.es2023.d.ts', 'lib.esnext.disposable.d.ts'],
    types: ['node'],
  });
  const faults = ts.getPreEmitDiagnostics(program, program.getSourceFile(fixture));
  expect(ts.formatDiagnostics(faults, ts.createCompilerHost({}))).toBe('');
});
