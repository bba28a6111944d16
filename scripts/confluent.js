// Compiles the addon of Confluent's Kafka client for the running Node, against conda-forge's librdkafka. The package's
// own install script would download a binary, or else spend minutes compiling librdkafka.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { findProgram, PACKAGES } from './programs.js';

const FOLDER = join(PACKAGES, 'node_modules/@confluentinc/kafka-javascript');
const TARGET = `node-v${process.versions.modules}-${process.platform}-${process.arch}`;
const ADDON = join(FOLDER, 'lib/binding', TARGET, 'confluent-kafka-javascript.node');

export const hasConfluent = () => existsSync(ADDON);

/** Returns whether the addon is there afterwards. */
export function buildConfluent() {
  if (hasConfluent()) return true;
  console.log(`Compiling Confluent's client for Node ${process.versions.node}`);
  const libraries = dirname(findProgram('librdkafka'));
  // A Node that uses a shared libuv has that library's headers beside the folder of its own.
  const include = join(process.execPath, '../../include');
  const headers = ['.', '../../nan', `${include}/node`, include, `${libraries}/../include/librdkafka`];
  // As one unit, the sources parse V8's headers only once. The templates in common.cc must come before their uses.
  const sources = new Set(['common.cc', ...readdirSync(join(FOLDER, 'src')).filter((name) => name.endsWith('.cc'))]);
  const input = [...sources].map((name) => `#include "src/${name}"\n`).join('');
  const compile = ['-std=c++20', '-w', '-fPIC', '-DBUILDING_NODE_EXTENSION', ...headers.map((path) => `-I${path}`)];
  const link = ['-shared', `-L${libraries}`, `-Wl,-rpath,${libraries}`, '-lrdkafka', '-lrdkafka++'];
  mkdirSync(dirname(ADDON), { recursive: true });
  const options = { cwd: FOLDER, input, stdio: ['pipe', 'inherit', 'inherit'] };
  return spawnSync('c++', [...compile, '-x', 'c++', '-', ...link, '-o', ADDON], options).status === 0;
}
