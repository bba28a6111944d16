// Bundles dashboard/ into one page, dist/admin/dashboard.html, with its script and style inside it.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';

const inRoot = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const read = (path) => readFileSync(inRoot(path), 'utf8');

const { outputFiles } = buildSync({
  entryPoints: [inRoot('dashboard/main.tsx')],
  outdir: 'unused',
  write: false,
  bundle: true,
  minify: true,
  target: 'es2022',
});
const bundled = (extension) => outputFiles.find(({ path }) => path.endsWith(extension)).text;

const parts = {
  style: `<style>${bundled('.css')}</style>`,
  script: `<script>${bundled('.js')}</script>`,
  licences: `<!--\n${['preact', 'uplot'].map((name) => `${name}: ${read(`node_modules/${name}/LICENSE`)}`).join('\n\n')}\n-->`,
};
// Browsers hash a script with its line ends as LF, and the server must hash the same text.
const page = read('dashboard/index.html')
  .replace(/<!-- (\w+) -->/g, (_, part) => parts[part])
  .replaceAll('\r\n', '\n');

mkdirSync(inRoot('dist/admin'), { recursive: true });
writeFileSync(inRoot('dist/admin/dashboard.html'), page);
