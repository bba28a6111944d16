import fc from 'fast-check';
import { expect, test } from 'vitest';
import { withoutJsonComments } from './json-comments.js';
import { parsePolicy } from './read.js';

test('a comment between any two tokens of JSON changes nothing, and moves nothing', () => {
  const comment = fc.constantFrom('// a "b\n', '/* { */', '/*\n// */', '/**/', '');
  fc.assert(
    fc.property(fc.dictionary(fc.string(), fc.jsonValue()), fc.infiniteStream(comment), (value, comments) => {
      const json = JSON.stringify({ ...value, url: 'http://a/**/b' }, null, 1);
      const text = json.replace(/^|\n/g, (end) => comments.next().value + end);
      expect(JSON.parse(withoutJsonComments(text))).toEqual(JSON.parse(json));
      expect(withoutJsonComments(text).replace(/./g, 'x')).toBe(text.replace(/./g, 'x'));
    }),
  );
});

test.each(['{ path: /**/a, upstream: http://a }', '{ path: [/*, /a*/] }', 'path: /**/a', '{ "a": 1 /* open'])(
  'leaves %s alone',
  (text) => expect(withoutJsonComments(text)).toBe(text),
);

test("a policy's errors keep their lines", () => {
  const text = '{\n  /* all\n  of them */ "rules": [], // none yet\n  "ipv6Prefix": 4,\n}';
  expect(() => parsePolicy(text, 'p.json', {})).toThrow(/^p.json:4:3: ipv6Prefix[^\n]*$/);
});
