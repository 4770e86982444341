# When to greet and to offer help. The page (page/visit.js) holds the visit's state and sends the signals.
# Without consent there is no `upset` cue, so only inactivity triggers help.
name: kiosk
initial: idle
reset_on_new_person: true
states:
  idle:
    # The face has left, and the page has hidden its order. "Are you still there?" stays for `grace` more seconds.
    on_enter: {name: forget, data: {grace: 8}}
  greeted:
  choosing:
  simplified:
  staff_offered:
  left_alone:
  finished:
transitions:
  - {from: "*", to: idle, when: {absent: true, for: 2}}
  - {from: idle, to: greeted, when: {facing: true, for: 0.5}, do: greet} # someone walking past does not face the screen
  - {from: [greeted, choosing, finished], to: choosing, when: {signal: progress}} # a touch
  - {from: [choosing, simplified, staff_offered, left_alone, finished], to: greeted, when: {signal: start_again}}

  - from: choosing
    to: simplified
    when:
      any:
        - {cue: upset, for: 2.5}
        - {after: 25} # without a touch
    do: {name: simplify, data: {text: "Let’s keep it simple: larger text, and only the usual tickets."}}
  - {from: simplified, to: simplified, when: {signal: progress}}
  - from: simplified
    to: staff_offered
    when:
      any:
        - {cue: upset, for: 5}
        - {after: 25}
    do: {name: offer_staff, data: {text: "Would you like someone to come and help?"}}
  - {from: [choosing, simplified, staff_offered], to: left_alone, when: {signal: no_thanks}}

  - {from: "*", when: {signal: call_staff}, do: call_staff} # office.yaml handles the replies
  - {from: [choosing, simplified, staff_offered, left_alone], to: finished, when: {signal: paid}}
