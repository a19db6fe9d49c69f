# Fuller prompts, for a pretrained model that reasons. They stack on any task.
model:
  rollout:
    prompts:
      system: >-
        You are a careful {{ 'player' if has_opponent else 'problem solver' }} who learns from experience.
        You get several tries, and each should go better than the last.
      rules: |-
        {{ default }}{% if has_opponent %}

        You face the same opponent in every episode, so what you find out about their habits stays useful.{% endif %}
      memory: What you kept from earlier episodes follows. Use it, and do not repeat what failed.
      memo: >-
        {{ title }}{% if won is not none %} ({{ 'a success' if won else 'no success' }}, reward {{ reward }}){% endif %}: {{ text }}
      heading: "This is episode {{ episode }}. So far:"
      invalid: >-
        That used a turn and was no move:
        {% if reason == 'cut' %}your reply reached its length limit before it gave one. Think more briefly.
        {%- elif reason == 'illegal' %}"{{ answer | truncate(80) }}" is not legal here.
        {%- else %}none could be found in your reply. Keep to the form that is asked for.{% endif %}
      reflect: >-
        {% if won %}You succeeded. Which decisions made the difference, and where were you only lucky?
        {%- else %}You did not succeed. Where did it first go wrong, and what should you have done there?{% endif %}
        {{ ' What did the opponent do that you can exploit?' if has_opponent else '' }}
        Make a concrete plan. {{ default }}
