// Compiles the Redis script, with the algorithms, to one Lua chunk in a TypeScript module. It is one script, because a
// call that had to load a second one could be overtaken by the calls after it.
import { writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import ts from 'typescript';
import { LuaPrinter, transpileProject } from 'typescript-to-lua';
import { specialise } from './lua/specialise.js';

/** These modules are large or seldom used, so the specialised code calls them where it would inline others. */
const NOT_INLINED = [
  'algorithms/log-spans',
  'stores/redis/lua/bans',
  'stores/redis/lua/entries',
  'stores/redis/lua/fleet',
];
/** The general copy learns its algorithms at run time, so it calls these too. */
const ALGORITHMS = ['algorithms/index', 'algorithms/token-bucket'];

const moduleResolution = (name, importer) => resolve(dirname(importer), name.replace(/\.js$/, '.ts'));
const modules = new Map();
const trees = new Map();
function printer(program, host, file, tree) {
  trees.set(resolve(file), tree);
  return new LuaPrinter(host, program, file).print(tree);
}
const { diagnostics } = transpileProject(
  resolve('src/stores/redis/lua/tsconfig.json'),
  { outDir: '/compiled', luaPlugins: [{ plugin: { moduleResolution, printer } }] },
  (file, lua) => modules.set(file.replaceAll('\\', '/').replace(/^.*?\/compiled\//, ''), lua),
);
if (diagnostics.length > 0) {
  const host = { getCurrentDirectory: process.cwd, getCanonicalFileName: String, getNewLine: () => '\n' };
  throw new Error(ts.formatDiagnostics(diagnostics, host));
}

const REQUIRE = /require\("(.+?)"\)/g;
const nameOf = (path) => path.replaceAll('.', '/');
const luaOf = (name) => modules.get(`${name}.lua`);
const sourceOf = (name) => resolve('src', `${name}.ts`);

/** Returns the modules' names, followed by those of all the modules that they import. */
function withImports(names) {
  const all = new Set(names);
  for (const name of all) for (const [, path] of luaOf(name).matchAll(REQUIRE)) all.add(nameOf(path));
  return [...all];
}

// Redis has no `require`, and runs the whole chunk on every call. So each module that is not inlined is a branch of one
// function, which costs nothing until the module is asked for.
const loadable = withImports([...NOT_INLINED, ...ALGORITHMS]);
const load = (name) => `require(${loadable.indexOf(name)})`;
const branches = loadable.map((name, number) => {
  const body = luaOf(name).replace(REQUIRE, (_, path) => load(nameOf(path)));
  return `if number == ${number} then\n${body.replace(/return ____exports\n$/, 'loaded[number] = ____exports\n')}`;
});

/** Returns the body of `main(code)`, with all inlined but the modules that are named. */
function copyOfScript(code, notInlined) {
  const sources = withImports(['stores/redis/lua/main']).map(sourceOf);
  const program = {
    modules: new Map(sources.map((source) => [source, trees.get(source)])),
    external: new Map(notInlined.map((name) => [sourceOf(name), load(name)])),
    resolve: moduleResolution,
  };
  return specialise(program, code);
}

// Each algorithm gets its own copy of the script, for a batch on one limit. The request's first byte selects it.
const codes = luaOf('stores/redis/wire')
  .match(/ALGORITHM_CODES = {(.*?)}/s)[1]
  .split(',');
const copies = codes.map(
  (_, code) => `if code == ${code} then return (function()\n${copyOfScript(code, NOT_INLINED)}end)() end\n`,
);

const script = `local loaded = {}
local function require(number)
if loaded[number] then return loaded[number]
else${branches.join('else')}end
return loaded[number]
end
local code = string.byte(ARGV[1])
${copies.join('')}${copyOfScript(undefined, [...NOT_INLINED, ...ALGORITHMS])}`.replace(/^ +/gm, '');

writeFileSync(
  'src/stores/redis/script.generated.ts',
  `// Made by scripts/build-lua.js from ./lua and src/algorithms.\nexport const SCRIPT: string = ${JSON.stringify(script)};\n`,
);
