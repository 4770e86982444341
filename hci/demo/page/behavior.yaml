name: companion
states: [alone, watching, helping]
transitions:
  - {from: "*", to: alone, when: {absent: true, for: 1}}
  - from: alone
    to: watching
    when: {present: true}
    do: {name: greet, data: {text: Hello!}}
  - from: [watching, helping]
    when: {cue: smile}
    do: {name: cheer, data: {text: Nice smile!}}
  - from: watching
    to: helping
    when: {cue: upset, for: 2}
    do: {name: offer, data: {text: "Stuck?"}}
  - {from: helping, to: watching, when: {cue: smile}}
  - from: [watching, helping]
    to: watching
    when: {gesture: nod}
    do: {name: agree, data: {text: Good!}}
