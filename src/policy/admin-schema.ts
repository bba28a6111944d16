import type { z } from 'zod';
import { mapping } from '../rules/schema/fields.js';
import { listenAddress } from './listen-schema.js';

export const admin = mapping({ listen: listenAddress.default('127.0.0.1:9090') });

export type AdminConfig = z.output<typeof admin>;
