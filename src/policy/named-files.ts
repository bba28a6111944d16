import { dirname, resolve } from 'node:path';
import { OptionError } from '../base/errors.js';
import { readTextFile } from './text-file.js';

/** Reads the files that a policy names. Relative paths start from the policy's own folder. */
export class NamedFiles {
  private readonly folder: string;

  constructor(policyFile: string) {
    this.folder = dirname(policyFile);
  }

  /** Returns the absolute path of a file or folder that the policy depends on. */
  locate(path: string): string {
    return this.absolute(path);
  }

  /** Unlike `locate`, this does not make the policy depend on the file. */
  absolute(path: string): string {
    return resolve(this.folder, path);
  }

  /** Rejects with a `PolicyError`. */
  read(path: string): Promise<string> {
    return readTextFile(this.locate(path));
  }

  /** `value` is PEM text or a path. It may be a damaged private key, so no error repeats it. */
  async readPem(field: string, value: string): Promise<string> {
    if (value.includes('-----BEGIN')) return value;
    const text = await this.read(value).catch(({ cause }) => {
      throw new OptionError(`${field} is neither PEM text nor a file that can be read (${cause?.code ?? 'not text'})`);
    });
    // Node takes an empty key for no key, and OpenSSL reads no lines that end in a lone CR.
    if (text.trim() === '') throw new OptionError(`${field} names an empty file`);
    return text.replace(/\r(?!\n)/g, '\n');
  }
}
