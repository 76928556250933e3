// Draws from packages that keep random bytes for later. Only the random part of each ID is given, and not its time.
import * as bson6 from 'bson6';
import * as bson8 from 'bson8';
import * as nanoid3 from 'nanoid3';
import * as nanoid5 from 'nanoid5';
import * as nanoid6 from 'nanoid6';
import * as uuid8 from 'uuid8';
import * as uuid11 from 'uuid11';
import { Sender } from 'ws';

const digits = nanoid6.customAlphabet('0123456789', 20);

// Its pool grows from one ID to sixteen, and this ID is a slice of the second.
nanoid6.nanoid();
const kept = nanoid6.nanoid();
const copy = Buffer.from(kept);

const mask = () => Sender.frame(Buffer.alloc(1), { mask: true, opcode: 2, fin: true })[0].toString('hex');

export function draw() {
  // Enough for V8 to optimize, which may fold a variable into the code.
  for (let i = 0; i < 20000; i++) digits();
  const unseeded = {
    'a mask of ws': mask() + mask(),
    'nanoid 3': nanoid3.nanoid(),
    'nanoid 5': nanoid5.nanoid(),
    'nanoid 6': nanoid6.nanoid(),
    'nanoid 6 with an alphabet': digits(),
  };
  for (const [name, uuid] of Object.entries({ uuid8, uuid11 })) {
    unseeded[`v4 of ${name}`] = uuid.v4({});
    unseeded[`the node of v1 of ${name}`] = uuid.v1().slice(-12);
  }
  for (const [name, bson] of Object.entries({ bson6, bson8 })) {
    unseeded[`the process of an ObjectId of ${name}`] = new bson.ObjectId().toHexString().slice(8, 18);
  }
  return { unseeded, seeded: { 'an earlier nanoid is whole': String(kept === copy.toString()) } };
}
