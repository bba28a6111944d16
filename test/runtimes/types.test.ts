// Each entry's types, in a project that has only that entry's framework, and that checks its libraries too.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';
import { expect, onTestFinished, test } from 'vitest';
import { copyPackage, createProject, ROOT } from './project.js';

const { dependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

test.each([
  ['node', ['@types/node']],
  ['express', ['@types/node', '@types/express']],
  ['fastify', ['@types/node', 'fastify']],
  ['koa', ['@types/node', '@types/koa']],
  ['nest', ['@types/node', '@nestjs/common', '@nestjs/core']],
  // As on Deno and Workers, which need not have Node's types.
  ['hono', ['hono']],
  ['fetch', []],
])('headgate/%s compiles with only %j', (entry, packages) => {
  const { folder, remove } = createProject();
  onTestFinished(remove);
  copyPackage(folder);
  for (const name of [...Object.keys(dependencies), ...packages]) {
    const link = join(folder, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), link, 'junction');
  }
  const file = join(folder, 'app.mts');
  writeFileSync(file, readFileSync(new URL(`types/${entry}.ts`, import.meta.url)));
  const onNode = packages.includes('@types/node');
  const options = {
    strict: true,
    noEmit: true,
    experimentalDecorators: true,
    target: ts.ScriptTarget.ES2023,
    module: ts.ModuleKind.NodeNext,
    lib: ['lib.es2023.d.ts', ...(onNode ? [] : ['lib.dom.d.ts'])],
    types: onNode ? ['node'] : [],
  };
  const host = { ...ts.createCompilerHost(options), getCurrentDirectory: () => folder };
  const program = ts.createProgram([file], options, host);
  // Linked packages are known by their real paths, which leaves the application and the copy.
  const own = program
    .getSourceFiles()
    .filter(({ fileName }) => !fileName.startsWith(ROOT) && fileName.includes('headgate-'));
  expect(own.length).toBeGreaterThan(5);
  expect(
    ts.formatDiagnostics(
      own.flatMap((source) => program.getSemanticDiagnostics(source)),
      host,
    ),
  ).toBe('');
});
