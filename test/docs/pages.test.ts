import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { PROXIES } from '../decision/proxies.js';
import { run } from '../support/command.js';
import { blocks, everyBlock, pages } from './manual.js';

const anchorsOf = ({ prose }) =>
  [...prose.matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each(pages)('the links of $file lead somewhere', ({ file, prose }) => {
  const broken = [...prose.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].filter(([, path, anchor]) => {
    const target = path === '' ? file : join(dirname(file), path);
    return !existsSync(target) || (anchor && !anchorsOf(pages.find((page) => page.file === target)).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});

test('the README links to every page, or for a page in a folder, the page of that name does', () => {
  const [readme, ...others] = pages;
  const isLinked = ({ file }) => {
    const parent = pages.find((page) => page.file === `${dirname(file)}.md`);
    return parent
      ? parent.text.includes(`](${relative(dirname(parent.file), file)})`)
      : readme.text.includes(`](${file})`);
  };
  expect(others.filter((page) => !isLinked(page)).map(({ file }) => file)).toEqual([]);
});

test('no table cell holds more than a short phrase', () => {
  // The tables of measurements describe their set-ups at greater length.
  const manual = pages.filter(({ file }) => file.startsWith('docs/') && file !== 'docs/performance.md');
  const cells = manual.flatMap(({ file, prose }) =>
    (prose.match(/^ *\|.*/gm) ?? [])
      .flatMap((row) => row.split(/(?<!\\)\|/))
      // A reader sees neither the target of a link nor the rule under a table's head.
      .map((cell) => ({
        file,
        text: cell
          .replace(/\[([^\]]*)\]\([^)]*\)/g, '$1')
          .replace(/^[ :-]+$/, '')
          .trim(),
      })),
  );
  expect(cells.length).toBeGreaterThan(1000);
  expect(cells.filter(({ text }) => text.length > 100)).toEqual([]);
});

test('every command and option that is shown exists', async () => {
  const helps = new Map();
  const uses = pages.flatMap(({ file, text }) =>
    [...text.matchAll(/(?:^|`|npx |\| |\$ )headgate ([a-z]+)([^`\n|#]*)/gm)].map(([, name, rest]) => ({
      file,
      name,
      rest,
    })),
  );
  const unknown = [];
  for (const { file, name, rest } of uses.filter(({ name }) => name !== 'state')) {
    if (!helps.has(name)) helps.set(name, (await run([name, '--help'])).stdout);
    const words = [`headgate ${name}`, ...(rest.match(/(?<= )--[\w-]+/g) ?? [])];
    unknown.push(...words.filter((word) => !helps.get(name).includes(`${word} `)).map((word) => `${file}: ${word}`));
  }
  expect([helps.size, unknown]).toEqual([15, []]);
});

test('every block is in a language that some test reads', () => {
  const read = blocks('ts', 'js', 'yaml', 'yml', 'json', 'python', 'sql', 'sh', 'console', 'text');
  expect(everyBlock.filter((block) => !read.includes(block))).toEqual([]);
});

test('every example that a command names exists', () => {
  const paths = blocks('sh', 'console').flatMap(({ code }) => code.match(/\bexamples\/[\w./-]+/g) ?? []);
  expect(paths).not.toEqual([]);
  expect(paths.filter((path) => !existsSync(path))).toEqual([]);
});

test('the proxies are shown with the configurations that the tests run', () => {
  const { text } = pages.find(({ file }) => file === 'docs/reference/forward-auth.md');
  const linked = [...text.matchAll(/\]\(\.\.\/\.\.\/examples\/forward-auth\/([^)]+)\)/g)].map(([, name]) => name);
  expect(new Set(linked)).toEqual(new Set(Object.values(PROXIES).map(({ example }) => example)));
});

test('every field of a policy, and every export, is named in some code', async () => {
  const names = new Set();
  JSON.parse(readFileSync('dist/policy.schema.json', 'utf8'), (key, value) => {
    for (const field of key === 'properties' ? Object.keys(value) : []) names.add(field);
    return value;
  });
  const { exports } = JSON.parse(readFileSync('package.json', 'utf8'));
  for (const { default: file } of Object.values(exports)) {
    for (const name of file ? Object.keys(await import(resolve(file))) : []) names.add(name);
  }
  const code = [...everyBlock.map(({ code }) => code), ...pages.flatMap(({ prose }) => prose.match(/`[^`]+`/g) ?? [])];
  const named = new Set(code.join(' ').match(/[\w$]+/g));
  expect([...names]).toEqual(expect.arrayContaining(['chargeOn', 'createLimiter']));
  expect([...names].filter((name) => !named.has(name))).toEqual([]);
});
