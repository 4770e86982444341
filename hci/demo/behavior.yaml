# Greets, offers help to someone who stays upset, detects the smile that follows, and treats a nod as confirmation.
name: companion
states: [alone, watching, helping, asking]
transitions:
  - from: "*"
    to: alone
    when: {absent: true, for: 1}
    do: [{name: say_goodbye, data: {text: "See you soon."}}]
  - from: alone
    to: watching
    when: {present: true}
    do: [{name: greet, data: {text: "Hello there!"}}]
  - from: [watching, asking]
    to: helping
    when: {cue: upset, for: 3}
    do: [{name: offer_help, data: {text: "Stuck? I can help."}}]
  - from: helping
    to: asking
    when: {cue: smile, for: 0.3}
    do: [{name: cheer, data: {text: "Glad it worked! All done?"}}]
  - from: asking
    to: watching
    when: {gesture: nod}
    do: [{name: confirm, data: {text: "I will take that as a yes."}}]
  - {from: asking, to: watching, when: {any: [{gesture: shake}, {after: 10}]}}
