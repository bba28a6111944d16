// Replaces each entry in dist with a bundle, whose shared modules are in dist/bundle. Node loads a few large modules
// several times faster than the hundreds of small ones that the compiler writes. Those stay in dist for tests and
// benchmarks of the internals, as a second copy of the code, and are left out of the package.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { posix, resolve } from 'node:path';
import { build } from 'rolldown';
import ts from 'typescript';

const { bin, exports, imports, dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
/** Loading these quickly matters most. */
const PRINCIPAL_ENTRIES = ['.', './client', './express', './fetch'];
/** These are not public, but examples/jobs/paid-plans imports them, and the examples are in the package. */
const EXAMPLE_ENTRIES = ['dist/policy/read.js', 'dist/server/serve.js'];

/** Declared dependencies stay outside, where `npm audit` sees them. Any other package that we import is bundled. */
function isExternal(name, importer = '') {
  if (/^(#|cloudflare:)/.test(name)) return true;
  const packageName = /^(?:@[^/]+\/)?[^/]*/.exec(name)[0];
  return Object.hasOwn({ ...dependencies, ...peerDependencies }, packageName) && !importer.includes('node_modules');
}

/** Gives a bundled CommonJS package Node's modules by imports, since `createRequire` fails in users' own bundles. */
const builtinsByImport = {
  name: 'builtins-by-import',
  resolveId: (name, _importer, { kind }) => (isBuiltin(name) && kind === 'require-call' ? `\0builtin:${name}` : null),
  load: (id) =>
    id.startsWith('\0builtin:')
      ? `import builtin from '${id.slice('\0builtin:'.length)}'; module.exports = builtin;`
      : null,
};

/** Only the JSON Schema, which has been written by now, reads what describes a schema, so the bundles leave that out. */
const withoutJsonSchema = {
  name: 'without-json-schema',
  transform(code, id) {
    if (!/rules.schema/.test(id)) return null;
    const file = ts.createSourceFile(id, code, ts.ScriptTarget.Latest);
    return ts.createPrinter().printFile(ts.transform(file, [dropDescriptions]).transformed[0]);
  },
};

/** Drops each call of `describe` or `meta`, and the JSON Schema that is the last argument of `ofType` or `Schema`. */
function dropDescriptions(context) {
  const visit = (original) => {
    const node = ts.visitEachChild(original, visit, context);
    if (!ts.isCallOrNewExpression(node)) return node;
    const { expression: callee, arguments: given } = node;
    if (['describe', 'meta'].includes(callee.name?.text)) return callee.expression;
    if (callee.text === 'ofType') return ts.factory.createCallExpression(callee, undefined, given.slice(0, 2));
    if (callee.text === 'Schema') return ts.factory.createNewExpression(callee, undefined, given.slice(0, 1));
    return node;
  };
  return visit;
}

/**
 * Names the module for a file after the principal entries that import it. Left alone, the bundler makes a module for
 * each combination of all the entries, and `headgate/express` then loads more than thirty.
 */
function sharedModuleOf(file, graph) {
  const importers = new Set([file]);
  for (const each of importers) for (const importer of graph.getModuleInfo(each).importers) importers.add(importer);
  // Shared modules import `#crypto`, so it must not import them.
  if (Object.values(imports['#crypto']).some((entry) => importers.has(resolve(entry)))) return null;
  const users = PRINCIPAL_ENTRIES.filter((entry) => importers.has(resolve(exports[entry].default)));
  return users.length > 1 ? users.map((entry) => entry.slice(2) || 'main').join('-') : null;
}

/** Finds the modules that are started by `new URL('name.js', import.meta.url)`. They go beside the shared modules. */
function threadEntries() {
  const files = readdirSync('dist', { recursive: true }).map((file) => `dist/${file.replaceAll('\\', '/')}`);
  return files
    .filter((file) => file.endsWith('.js'))
    .flatMap((file) =>
      [...readFileSync(file, 'utf8').matchAll(/new URL\('([\w./-]+\.js)', import\.meta\.url\)/g)].map(([, name]) => [
        posix.join('dist/bundle', name),
        posix.join(posix.dirname(file), name),
      ]),
    );
}

function licenceNotices(files) {
  const folders = files.flatMap((file) => /^.*node_modules[\\/](?:@[^\\/]+[\\/])?[^\\/]+/.exec(file) ?? []);
  return [...new Set(folders)].sort().map((folder) => {
    const { name, version } = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
    const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
    if (licence === undefined) throw new Error(`${name} has no licence file, so it cannot be bundled`);
    return `${name} ${version}\n\n${readFileSync(`${folder}/${licence}`, 'utf8').trim()}\n`;
  });
}

/** Returns the declaration files that the entries' types need. */
function declarationsOf(entries) {
  const files = new Set(entries.map((entry) => posix.normalize(entry.replace(/\.js$/, '.d.ts'))));
  for (const file of files) {
    for (const { fileName } of ts.preProcessFile(readFileSync(file, 'utf8')).importedFiles) {
      if (fileName.startsWith('.')) files.add(posix.join(posix.dirname(file), fileName.replace(/\.js$/, '.d.ts')));
    }
  }
  return [...files].map((file) => posix.relative('dist', file));
}

const library = Object.values(exports).flatMap((entry) => (existsSync(entry.default ?? '') ? [entry.default] : []));
const inPlace = [...library, bin.headgate, ...EXAMPLE_ENTRIES, ...Object.values(imports['#crypto'])].map((file) => [
  file,
  file,
]);
const nameOf = (file) => posix.relative('dist', file).replace(/\.js$/, '');

const { output: modules } = await build({
  input: Object.fromEntries([...inPlace, ...threadEntries()].map(([to, from]) => [nameOf(to), from])),
  platform: 'node',
  external: isExternal,
  plugins: [builtinsByImport, withoutJsonSchema],
  preserveEntrySignatures: 'allow-extension',
  write: false,
  output: {
    chunkFileNames: 'bundle/[name]-[hash].js',
    codeSplitting: { groups: [{ name: sharedModuleOf, debugName: 'shared' }], includeDependenciesRecursively: false },
    comments: { jsdoc: false },
    // This finds a few simplifications that users' minifiers miss, and keeps names and lines.
    minify: { compress: true, mangle: false, codegen: { removeWhitespace: false } },
    polyfillRequire: false,
  },
});

mkdirSync('dist/bundle');
for (const { fileName, code } of modules) writeFileSync(`dist/${fileName}`, code);
const notices = licenceNotices(modules.flatMap(({ moduleIds }) => moduleIds));
writeFileSync('dist/bundle/LICENSES.txt', notices.join(`\n${'-'.repeat(80)}\n\n`));
const shipped = [...modules.map(({ fileName }) => fileName), ...declarationsOf(library)];
writeFileSync('dist/.npmignore', ['*.js', '*.d.ts', ...shipped.map((file) => `!/${file}`), ''].join('\n'));
