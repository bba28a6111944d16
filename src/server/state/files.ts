import { open, readlink, realpath } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';

/** For a `catch`: a file that does not exist gives `undefined`. */
export function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}

/** Where a path leads, even if nothing is there yet. A rename over a link would replace the link. */
export async function followLinks(path: string): Promise<string> {
  const real = await realpath(path).catch(unlessMissing);
  if (real !== undefined) return real;
  const target = await readlink(path).catch(unlessMissing);
  return target === undefined ? path : followLinks(resolve(await realpath(dirname(path)), target));
}

/** Makes a rename outlast a power cut. Windows cannot open a folder, and has no need to. */
export async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}
