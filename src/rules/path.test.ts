import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { glob } from './glob.js';
import { readPath } from './path.js';
import { PathPattern } from './path-pattern.js';

const textOf = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 12 });

describe('readPath', () => {
  test.each([
    ['/', ['']],
    ['/a//b/?c=/d', ['a/b']],
    ['http://user@host:80/a', ['a']],
    ['http://host?a', ['']],
    ['/a/../b', ['b', 'a/../b']],
    ['/a;x/b', ['a/b', 'a;x/b']],
    ['//a/b', ['a/b', 'b']],
    ['/%zz%C3%A9', ['%zzé']],
  ])('reads %s as %j', (target, expected) => {
    expect([...new Set(readPath(target).map((segments) => segments.join('/')))]).toEqual(expected);
  });

  test('always has the reading of the URL standard', () => {
    fc.assert(
      fc.property(textOf('/', '/', '\\', '.', '..', '%2e', '%2f', '%61', 'a', 'b', ';', '?', '#'), (rest) => {
        fc.pre(URL.canParse(`/${rest}`, 'http://host'));
        const standard = new URL(`/${rest}`, 'http://host').pathname.split('/').filter(Boolean).map(decodeURIComponent);
        expect(readPath(`/${rest}`)).toContainEqual(standard);
      }),
      { numRuns: 3000 },
    );
  });
});

describe('PathPattern', () => {
  test.each([
    ['/**', ['/', '/a/b'], []],
    ['/api/**', ['/api', '/API/a/b'], ['/apis', '/']],
    ['/a/*', ['/a/b'], ['/a', '/a/b/c']],
    ['/**/*.php', ['/x.php', '/a/b/X.PHP'], ['/', '/x.php/a']],
    ['/a/**/:id/z', ['/a/1/z', '/a/b/c/1/z'], ['/a/z']],
    ['/caf%C3%A9/É', ['/café/%C3%A9'], ['/cafe/e']],
    ['/v1/jobs:cancel', ['/v1/jobs:cancel'], ['/v1/jobs']],
  ])('%s matches %j, and not %j', (text, matching, others) => {
    const pattern = new PathPattern('path', text);
    expect([...matching, ...others].filter((path) => pattern.matches(readPath(path)[0]))).toEqual(matching);
  });

  test.each(['api', '/a?b=1', '/a/**/b/**', '/a**', '/:name.json', '/{path+}', '/api/(.*)'])('refuses %s', (text) => {
    expect(() => new PathPattern('path', text)).toThrow(`path is "${text}": `);
  });
});

test('a glob agrees with a regular expression', () => {
  fc.assert(
    fc.property(textOf('a', 'b', '*'), textOf('a', 'b'), (pattern, text) => {
      expect(glob(pattern)(text)).toBe(new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(text));
    }),
    { numRuns: 2000 },
  );
});
