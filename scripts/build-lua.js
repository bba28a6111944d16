// Compiles the Redis script, with the algorithms, to one Lua chunk in a TypeScript module.
import { writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import ts from 'typescript';
import { transpileProject } from 'typescript-to-lua';

const moduleResolution = (name, importer) => resolve(dirname(importer), name.replace(/\.js$/, '.ts'));
const modules = new Map();
const { diagnostics } = transpileProject(
  resolve('src/stores/redis/lua/tsconfig.json'),
  { outDir: '/compiled', luaPlugins: [{ plugin: { moduleResolution } }] },
  (file, lua) => modules.set(file.replaceAll('\\', '/').replace(/^.*?\/compiled\//, ''), lua),
);
if (diagnostics.length > 0) {
  const host = { getCurrentDirectory: process.cwd, getCanonicalFileName: String, getNewLine: () => '\n' };
  throw new Error(ts.formatDiagnostics(diagnostics, host));
}

// Redis has no `require`, and runs the whole chunk on every call. So each module is a branch of one function, which
// costs nothing until the module is asked for.
const numbers = new Map([['stores/redis/lua/main.lua', 0]]);
const branches = [];
for (const [file, number] of numbers) {
  const body = modules.get(file).replace(/require\("(.+?)"\)/g, (_, path) => {
    const target = `${path.replaceAll('.', '/')}.lua`;
    if (!numbers.has(target)) numbers.set(target, numbers.size);
    return `require(${numbers.get(target)})`;
  });
  branches.push(
    `if number == ${number} then\n${body.replace(/return ____exports\n$/, 'loaded[number] = ____exports\n')}`,
  );
}
const script = `local loaded = {}
local function require(number)
if loaded[number] then return loaded[number]
else${branches.join('else')}end
return loaded[number]
end
return require(0).main()
`.replace(/^ +/gm, '');

writeFileSync(
  'src/stores/redis/script.generated.ts',
  `// Made by scripts/build-lua.js from ./lua and src/algorithms.\nexport const SCRIPT: string = ${JSON.stringify(script)};\n`,
);
