import { readListen } from '../base/listen.js';
import { readBy, text } from '../rules/schema/fields.js';

export const listenAddress = readBy(text, readListen).meta({ type: ['string', 'integer'], description: 'HOST:PORT.' });
