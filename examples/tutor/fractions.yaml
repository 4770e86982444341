title: Adding fractions
notes: >
  The bottom number names the size of the pieces, and the top counts them.
  To add or subtract, first make the pieces the same size.
length: 8
questions:
  - level: 1
    ask: What is 1/5 + 2/5?
    answer: 3/5
    hint: The pieces are the same size, so count them. The bottom number stays.
    step:
      ask: You have one fifth and get two more. How many fifths is that?
      answer: [3, three]
  - level: 1
    ask: Write 6/8 in its lowest terms.
    answer: 3/4
    exact: true
    hint: Divide the top and the bottom by the same number.
    step:
      ask: What is the largest number that divides both 6 and 8?
      answer: [2, two]
  - level: 1
    ask: What is 7/9 − 2/9?
    answer: 5/9
    hint: Both are ninths. Take away the tops, and keep the bottom.
    step:
      ask: Seven ninths, less two ninths, leaves how many ninths?
      answer: [5, five]
  - level: 1
    ask: Write 2/3 in twelfths.
    answer: 8/12
    exact: true
    hint: Whatever you multiply the bottom by, multiply the top by too.
    step:
      ask: What do you multiply 3 by to get 12?
      answer: [4, four]

  - level: 2
    ask: What is 1/2 + 1/4?
    answer: 3/4
    hint: Halves and quarters differ in size. Turn the half into quarters first.
    step:
      ask: How many quarters make one half?
      answer: [2, two, 2/4]
      exact: true
  - level: 2
    ask: What is 1/3 + 1/4?
    answer: 7/12
    hint: Find a bottom number that both 3 and 4 divide, and rewrite each fraction with it.
    step:
      ask: What is the smallest number that both 3 and 4 divide?
      answer: [12, twelve]
  - level: 2
    ask: What is 5/6 − 1/3, in its lowest terms?
    answer: 1/2
    exact: true
    hint: Write the third as sixths, subtract, and then simplify.
    step:
      ask: How many sixths make one third?
      answer: [2, two, 2/6]
      exact: true
  - level: 2
    ask: What is 2/5 + 3/10?
    answer: 7/10
    hint: A fifth is two tenths.
    step:
      ask: Write 2/5 in tenths.
      answer: [4/10, 4]
      exact: true

  - level: 3
    ask: What is 3/4 + 5/6?
    answer: 19/12
    hint: Twelfths suit both. The sum is more than one.
    step:
      ask: 3/4 is 9/12. Write 5/6 in twelfths.
      answer: [10/12, 10]
      exact: true
  - level: 3
    ask: What is 2 1/3 − 3/4?
    answer: 19/12
    hint: Turn 2 1/3 into thirds, and then both fractions into twelfths.
    step:
      ask: How many thirds are there in 2 1/3?
      answer: [7, seven, 7/3]
      exact: true
  - level: 3
    ask: You read 1/4 of a book on Monday and 2/5 on Tuesday. What fraction is left?
    answer: 7/20
    hint: Add what you have read, in twentieths, and take that from the whole book.
    step:
      ask: What is 1/4 + 2/5?
      answer: 13/20
  - level: 3
    ask: What is 1/2 + 1/3 + 1/12?
    answer: 11/12
    hint: Write all three in twelfths.
    step:
      ask: Write 1/2 + 1/3 in twelfths.
      answer: [10/12, 10]
      exact: true
